package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/objstore/s3store"
	"github.com/picokafka/picokafka/storage/vfs"
	"github.com/picokafka/picokafka/storage/wal"
	"github.com/picokafka/picokafka/storage/wal/filewal"
	"github.com/picokafka/picokafka/storage/wal/objwal"
)

const maxInflightWrites = 1024

// bucketPlan opens a bucket, for data or for the WAL.
type bucketPlan struct {
	store opener[objstore.Store]
	wal   opener[wal.Store]
}

// planBucket accepts the WAL's parameters only if the bucket holds the WAL.
func (b *backends) planBucket(text string, holdsWAL bool) (plan bucketPlan, err error) {
	uri, err := parseBucketURI(text)
	switch {
	case err != nil:
		return plan, err
	case uri.scheme == "s3":
		plan, err = b.planS3(uri, holdsWAL)
	case uri.scheme == "file" && uri.path == "":
		err = errors.New("file:// needs a directory, such as file://./objects")
	case uri.scheme == "file":
		if uri.path, err = filepath.Abs(uri.path); err == nil {
			plan, err = b.planDirectory(b.disk, uri, holdsWAL)
		}
	case uri.scheme == "mem" && b.prefix == "":
		err = fmt.Errorf("mem:// is lost at every stop, so it needs --meta-url %s too", memoryDatabase)
	case uri.scheme == "mem":
		plan, err = b.planDirectory(b.memory, uri, holdsWAL)
	default:
		err = fmt.Errorf("the scheme must be file, s3 or mem, not %q", uri.scheme)
	}
	return plan, cmp.Or(err, uri.checkAllTaken())
}

func (b *backends) planDirectory(fsys vfs.FS, uri bucketURI, holdsWAL bool) (plan bucketPlan, err error) {
	root, tuning := filepath.Join(uri.path, b.prefix), filewal.DefaultTuning()
	if holdsWAL {
		err = uri.takeTuning(&tuning)
	}
	return bucketPlan{
		store: func(context.Context) (objstore.Store, error) {
			if b.readOnly {
				return objstore.OpenExistingDir(fsys, root)
			}
			return objstore.OpenDir(fsys, root)
		},
		wal: func(context.Context) (wal.Store, error) {
			return filewal.New(fsys, filepath.Join(root, "wal"), tuning, b.logger), nil
		},
	}, err
}

func (b *backends) planS3(uri bucketURI, holdsWAL bool) (bucketPlan, error) {
	name, dir, _ := strings.Cut(uri.path, "/")
	if name == "" || strings.ContainsAny(uri.path, "@:") {
		return bucketPlan{}, errors.New("expected s3://BUCKET or s3://BUCKET/PREFIX, with credentials in the AWS_* variables")
	}
	config := s3store.Config{Bucket: name, Prefix: path.Join(dir, b.prefix), Region: uri.takeText("region"), Endpoint: uri.takeText("endpoint")}
	err := cmp.Or(uri.takeBool("pathStyle", &config.PathStyle), uri.takeBool("s3Express", &config.Express))
	walConfig := objwal.DefaultConfig()
	walConfig.Logger = b.logger
	if holdsWAL {
		err = cmp.Or(err,
			uri.takeTuning(&walConfig.Tuning),
			uri.takeInt("maxInflightUploadCount", &walConfig.Tuning.MaxInflight, 1, maxInflightWrites),
			uri.takeSize("readaheadDataSize", &walConfig.ReadAheadBytes, 1, maxCacheBytes),
		)
	}
	var opened *s3store.Store // Data and WAL share one client.
	open := func(ctx context.Context) (_ objstore.Store, err error) {
		if opened == nil {
			config.Observe, config.SkipProbe = b.observeS3, b.readOnly
			if opened, err = s3store.Open(ctx, config); err != nil {
				return nil, err
			}
			b.closers = append(b.closers, func() error { opened.Close(); return nil })
		}
		return opened, nil
	}
	return bucketPlan{store: open, wal: func(ctx context.Context) (wal.Store, error) {
		bucket, err := open(ctx)
		if err != nil {
			return nil, err
		}
		return objwal.New(bucket, walConfig), nil
	}}, err
}
