package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/storage"
	"github.com/picokafka/picokafka/storage/catalog"
	"github.com/picokafka/picokafka/storage/codec"
	"github.com/picokafka/picokafka/storage/metalog"
	"github.com/picokafka/picokafka/storage/objstore"
	"github.com/picokafka/picokafka/storage/wal"
)

// The verdicts of Check on stores that are not sound.
var (
	// ErrDamaged means that something is damaged or missing.
	ErrDamaged = errors.New("the stored data is damaged")
	// ErrMismatched means that nothing is, but that the database, the bucket and the WAL are not of one moment.
	ErrMismatched = errors.New("the database, the bucket and the WAL are not of one moment")
)

// CheckConfig is what Check reads, and whom it tells. Only DB and Bucket are required.
type CheckConfig struct {
	DB     metalog.DB
	Bucket objstore.Store
	WAL    wal.Store
	// Found and Progress are never called concurrently.
	Found    func(f storage.Finding, losses []Loss)
	Progress func(storage.CheckProgress)
}

// Loss is a storage.Loss in a partition. Topic is nil for a stream that none has.
type Loss struct {
	storage.Loss
	Topic     *Topic
	Partition int32
}

// CheckSummary is how much Check has covered.
type CheckSummary struct {
	LogRows, Partitions int
	storage.CheckProgress
	Findings map[storage.FindingKind]int
}

// Check verifies the metadata against the bucket, and every checksum of both. It
// only reads, and nodes may be running. The error is nil if all is sound, wraps
// ErrDamaged or ErrMismatched if it is not, and is any other if Check cannot tell.
func Check(ctx context.Context, cfg CheckConfig) (CheckSummary, error) {
	c := &check{CheckConfig: cfg, first: map[storage.FindingKind]string{}, summary: CheckSummary{Findings: map[storage.FindingKind]int{}}}
	err := c.run(ctx)
	for _, verdict := range []struct {
		kind storage.FindingKind
		err  error
	}{{storage.Damaged, ErrDamaged}, {storage.Missing, ErrDamaged}, {storage.Unreadable, errUnreadable}, {storage.Mismatched, ErrMismatched}} {
		if first, found := c.first[verdict.kind]; found && err == nil {
			err = fmt.Errorf("%w: %s", verdict.err, first)
		}
	}
	return c.summary, err
}

var errUnreadable = errors.New("not everything could be read")

type check struct {
	CheckConfig
	summary CheckSummary
	first   map[storage.FindingKind]string
	view    *state.View
	places  map[catalog.StreamID]place // Made for the first loss.
}

func (c *check) run(ctx context.Context) (err error) {
	damaged := func(cause error) {
		c.found(storage.Finding{Kind: storage.Damaged, Where: c.DB.String(), Why: cause.Error()})
	}
	var meta *metadata
	if c.summary.LogRows, err = metalog.CheckRows(ctx, c.DB, damaged); err == nil {
		meta, err = openMetadata(ctx, c.DB)
	}
	if errors.Is(err, codec.ErrCorrupt) || errors.Is(err, metalog.ErrDiverged) {
		damaged(err)
		c.found(storage.Finding{Kind: storage.Unchecked, Where: c.Bucket.Locate(""), Why: "nothing in it can be checked without the metadata"})
		return nil
	} else if err != nil {
		return err
	}
	defer meta.log.Close()

	c.view = meta.view()
	c.summary.Partitions = c.view.Catalog.StreamCount() - len(c.view.GroupStreams())
	for t := range allTopics(c.view) {
		for i, id := range t.Streams() {
			if _, exists := c.view.Catalog.Stream(id); !exists {
				damaged(fmt.Errorf("partition %d of %s has no stream", i, t.Path))
			}
		}
	}
	return c.site(meta).Check(ctx, c.found, func(p storage.CheckProgress) {
		if c.summary.CheckProgress = p; c.Progress != nil {
			c.Progress(p)
		}
	})
}

// openMetadata returns metadata that has no session, and moves only when it is told to catch up.
func openMetadata(ctx context.Context, db metalog.DB) (*metadata, error) {
	machine, unshared := state.NewMachine(), struct{ metalog.DB }{db}
	log, err := metalog.Open(ctx, metalog.Config{DB: unshared, Machine: machine, Logger: slog.New(slog.DiscardHandler)})
	return &metadata{log: log, machine: machine}, err
}

func (cfg CheckConfig) site(meta *metadata) storage.Site {
	_, shared := cfg.DB.(metalog.SharedDB)
	return storage.Site{Cluster: meta.log.Identity(), Metadata: meta, Bucket: cfg.Bucket, WAL: cfg.WAL, Spread: shared}
}

func (c *check) found(f storage.Finding) {
	if c.summary.Findings[f.Kind]++; c.summary.Findings[f.Kind] == 1 {
		c.first[f.Kind] = f.Where + ": " + f.Why
	}
	if c.Found == nil {
		return
	}
	if c.places == nil && len(f.Losses) > 0 {
		c.places = placesOf(c.view)
	}
	losses := make([]Loss, len(f.Losses))
	for i, loss := range f.Losses {
		losses[i] = Loss{Loss: loss, Topic: c.places[loss.Stream].topic, Partition: c.places[loss.Stream].partition}
	}
	c.Found(f, losses)
}
