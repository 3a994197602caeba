package objwal

// Must is for the tests outside the package.
var Must = must
