package httpview

// Metrics is where the admin listener gets the node's figures.
type Metrics struct{}

func (a *admin) metricsRoutes() []adminRoute { return nil }
