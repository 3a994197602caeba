package httpview

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/access"
)

const (
	// settingsPrefix is where a stream's settings are, under both protocols.
	settingsPrefix   = "/_streams"
	maxSettingsBytes = 64 << 10
)

func (h *streams) settingsRoutes() []route {
	return []route{
		{http.MethodGet, "/*", onStream(access.StreamInspect | access.Head), options{}, h.showSettings},
		{http.MethodPatch, "/*", onStream(access.Create), options{}, h.changeSettings},
	}
}

// settings is what can be changed about a stream. Null is none, or no limit.
type settings struct {
	Schema         *string `json:"schema"`
	SchemaValidate bool    `json:"schemaValidate"`
	KafkaTopic     *string `json:"kafkaTopic"`
	Partitions     int32   `json:"partitions"`
	RetentionMs    *int64  `json:"retentionMs"`
	RetentionBytes *int64  `json:"retentionBytes"`
}

func settingsOf(t *broker.Topic) settings {
	cleanup := t.Config.Cleanup()
	limit := func(n int64) *int64 {
		if n < 0 || !cleanup.Delete {
			return nil
		}
		return &n
	}
	return settings{
		Schema: orNull(t.Config.Binding().Subject), SchemaValidate: t.Config.Binding().Validate,
		KafkaTopic: orNull(t.Name), Partitions: t.Partitions(),
		RetentionMs: limit(cleanup.RetentionMs), RetentionBytes: limit(cleanup.RetentionBytes),
	}
}

func (h *streams) showSettings(c call) error {
	t, err := h.currentTopic(c)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, settingsOf(t))
}

// patched is a field of a PATCH, in which null differs from absent.
type patched[T any] struct {
	given bool
	value *T
}

func (p *patched[T]) UnmarshalJSON(text []byte) error {
	p.given = true
	return json.Unmarshal(text, &p.value)
}

type settingsPatch struct {
	Schema         patched[string] `json:"schema"`
	SchemaValidate *bool           `json:"schemaValidate"`
	KafkaTopic     patched[string] `json:"kafkaTopic"`
	Partitions     *int32          `json:"partitions"`
	RetentionMs    patched[int64]  `json:"retentionMs"`
	RetentionBytes patched[int64]  `json:"retentionBytes"`
}

// topicChange is all that the patch asks for, but the Kafka name.
func (p settingsPatch) topicChange() (topicChange, error) {
	change := topicChange{Partitions: p.Partitions, Configs: map[string]*configValue{}}
	if p.KafkaTopic.value != nil && *p.KafkaTopic.value == "" {
		return change, badRequest("kafkaTopic cannot be empty; null takes the name away")
	}
	for config, limit := range map[string]patched[int64]{"retention.ms": p.RetentionMs, "retention.bytes": p.RetentionBytes} {
		switch {
		case !limit.given:
		case limit.value == nil:
			change.Configs[config] = new(configValue("-1"))
		case *limit.value < 1:
			return change, badRequest("retentionMs and retentionBytes must be 1 or more, or null for no limit")
		default:
			change.Configs[config] = new(configValue(strconv.FormatInt(*limit.value, 10)))
		}
	}
	return change, p.rebind(change.Configs)
}

func (h *streams) changeSettings(c call) error {
	body := h.smallBody(c, maxSettingsBytes)
	defer body.release()
	patch, err := decodeJSON[settingsPatch](body)
	if err != nil {
		return err
	}
	change, err := patch.topicChange()
	if err != nil {
		return err
	}
	t, err := h.currentTopic(c)
	if err != nil {
		return err
	}
	// These are separate commands. The name goes first, since only it cannot be checked beforehand.
	if err := change.apply(c, h.broker, t, true); err != nil {
		return err
	}
	if err := h.rename(c, t, patch.KafkaTopic); err != nil {
		return err
	}
	if err := change.apply(c, h.broker, t, false); err != nil {
		return err
	}
	return h.showSettings(c)
}

func (h *streams) rename(c call, t *broker.Topic, asked patched[string]) error {
	name := ""
	if asked.value != nil {
		name = *asked.value
	}
	if !asked.given || name == t.Name {
		return nil
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	return h.broker.RenameTopic(ctx, t, name)
}
