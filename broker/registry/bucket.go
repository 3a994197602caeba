package registry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/objstore"
)

// importInterval is how often the bucket is searched for new and changed files.
const importInterval = 30 * time.Second

// fileKinds is in the order in which a name's files are looked for.
var fileKinds = []struct {
	format    schemas.Format
	extension string
}{{schemas.Protobuf, ".proto"}, {schemas.JSON, ".json"}, {schemas.Avro, ".avsc"}}

// FormatOf returns the format that a name's extension stands for, or 0.
func FormatOf(name string) schemas.Format {
	for _, kind := range fileKinds {
		if kind.extension == path.Ext(name) {
			return kind.format
		}
	}
	return 0
}

// writeFile leaves file as the only one of the name. An empty File leaves none.
func (r *Registry) writeFile(ctx context.Context, name string, file File) (err error) {
	for _, kind := range fileKinds {
		if kind.format == file.Format {
			err = r.bucket.Put(ctx, name+kind.extension, []byte(file.Text))
		}
	}
	for _, kind := range fileKinds {
		if kind.format != file.Format && err == nil {
			err = r.bucket.Delete(ctx, name+kind.extension)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: the bucket of schemas: %w", storage.ErrUnknownOutcome, err)
	}
	return nil
}

// readFile returns an empty File if there is none.
func (r *Registry) readFile(ctx context.Context, name string) (File, error) {
	for _, kind := range fileKinds {
		text, err := r.bucket.Get(ctx, name+kind.extension, schemas.MaxSchemaBytes)
		if err == nil {
			return File{kind.format, string(text)}, nil
		}
		if !errors.Is(err, objstore.ErrNotFound) {
			return File{}, fmt.Errorf("%w: the bucket of schemas: %w", storage.ErrUnavailable, err)
		}
	}
	return File{}, nil
}

// importFile registers a file that differs from the last one that its subject was given.
// It reads the file after the view, so a PutFile in between makes it start again.
func (r *Registry) importFile(ctx context.Context, name string) error {
	return r.change(ctx, name, func(view *state.Registry) (state.SubjectEdit, error) {
		file, err := r.readFile(ctx, name)
		if err != nil || file.Format == 0 {
			return nil, err
		}
		for _, v := range slices.Backward(view.Subject(name).Versions) {
			if v.Deleted || v.Source == "" {
				continue
			}
			if v.Source == file.Text {
				return nil, nil
			}
			break
		}
		return r.judgeFile(view, name, file)
	})
}

// RunImports imports the bucket's files now and then, whenever it is this node's turn, until ctx ends.
func (r *Registry) RunImports(ctx context.Context, isMyTurn func() bool) {
	for tick := time.Tick(importInterval); r.bucket != nil; {
		if isMyTurn() {
			if err := r.ImportAll(ctx); err != nil && ctx.Err() == nil {
				r.logger.Warn("some files in the bucket of schemas were not imported", "err", err)
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// ImportAll imports the files at the top of the bucket, and those below it that are known by name.
func (r *Registry) ImportAll(ctx context.Context) error {
	keys, err := r.bucket.List(ctx, "")
	if err != nil {
		return err
	}
	names := map[string]bool{}
	for _, key := range keys {
		if FormatOf(key) != 0 {
			names[strings.TrimSuffix(key, path.Ext(key))] = true
		}
	}
	for name, v := range r.log.Registry().Versions(false) {
		if v.Source != "" && strings.Contains(name, "/") {
			names[name] = true
		}
	}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if checkFileName(name) != nil {
			continue
		}
		if err := r.importFile(ctx, name); err != nil {
			failures = append(failures, fmt.Errorf("%q: %w", name, err))
		}
	}
	return errors.Join(failures...)
}
