package httpview

// addConsole adds the routes of the console's files, which need no token.
func (s *Server) addConsole() {}

// consoleRoutes are the calls that the console needs beyond the rest of the admin API.
func (a *admin) consoleRoutes() []adminRoute { return nil }
