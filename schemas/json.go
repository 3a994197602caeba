package schemas

import "github.com/picokafka/picokafka/schemas/internal/jsontree"

// CheckJSON reports whether value is exactly one JSON value in UTF-8, so that
// values joined with commas make a valid array. Arrays and objects may nest
// 10,000 deep, the limit of encoding/json.
func CheckJSON(value []byte) error { return jsontree.Check(value).OrNil() }
