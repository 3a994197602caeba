package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/picokafka/picokafka/storage/objstore"
)

// planSchemaBucket returns what opens the bucket of --schema-registry, or gives nil without one.
func (b *backends) planSchemaBucket(uri string) (opener[objstore.Store], error) {
	if uri == "" {
		return func(context.Context) (none objstore.Store, _ error) { return none, nil }, nil
	}
	// People put files there, so it takes no prefix of a database in memory.
	if !strings.Contains(uri, "mem://") {
		defer func(prefix string) { b.prefix = prefix }(b.prefix)
		b.prefix = ""
	}
	plan, err := b.planBucket(uri, false)
	if err != nil {
		return nil, fmt.Errorf("--schema-registry: %w", err)
	}
	return plan.store, nil
}
