package httpview

// schemaHeaders bind a stream to a schema.
var schemaHeaders = []string{"Pico-Schema", "Pico-Schema-Validate", "Stream-Schema", "Stream-Schema-Validate"}

// errNoSchemas refuses whatever asks for a schema, since records would go unchecked.
func errNoSchemas(asking string) error {
	return badRequest("%s is not supported: this node cannot bind streams to schemas", asking)
}
