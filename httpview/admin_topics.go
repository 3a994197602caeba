package httpview

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/picokafka/picokafka/broker"
	"github.com/picokafka/picokafka/broker/topicconfig"
)

type topicView struct {
	Name        *string `json:"name"`
	Stream      string  `json:"stream"`
	ID          string  `json:"id"`
	ContentType string  `json:"contentType"`
	Partitions  int32   `json:"partitions"`
	StoredBytes int64   `json:"storedBytes"`
}

// topicDetail is too large for a list.
type topicDetail struct {
	topicView
	Configs          map[string]string `json:"configs"`
	EffectiveConfigs map[string]string `json:"effectiveConfigs"`
}

func (a *admin) viewTopic(t *broker.Topic) topicView {
	view := topicView{
		Name: orNull(t.Name), Stream: t.Path, ID: base64.RawURLEncoding.EncodeToString(t.ID[:]),
		ContentType: t.ContentType, Partitions: t.Partitions(),
	}
	for index := range t.Partitions() {
		if partition, err := a.broker.Partition(t, index); err == nil {
			placed, _ := partition.Placement()
			view.StoredBytes += placed.StoredBytes
		}
	}
	return view
}

func (a *admin) detailTopic(t *broker.Topic) topicDetail {
	detail := topicDetail{topicView: a.viewTopic(t), Configs: map[string]string{}, EffectiveConfigs: map[string]string{}}
	maps.Copy(detail.Configs, t.Config.Overrides())
	for _, entry := range t.Config.Describe() {
		detail.EffectiveConfigs[entry.Name] = entry.Value
	}
	return detail
}

// asPath adds the slash that a stream's name may be given without.
func asPath(name string) string { return "/" + strings.TrimPrefix(name, "/") }

// findTopic takes a Kafka name or, since not every stream has one, a path.
func (a *admin) findTopic(c call, name string) (*broker.Topic, error) {
	find := a.broker.Topic
	if strings.HasPrefix(name, "/") {
		find = a.broker.TopicByPath
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, err := find(ctx, name)
	if errors.Is(err, broker.ErrNoTopic) {
		err = fmt.Errorf("%w: %.300q", err, name)
	}
	return t, err
}

func (a *admin) topic(c call) (*broker.Topic, error) { return a.findTopic(c, c.param("topic")) }

func (a *admin) listTopics(c call) error {
	limit, err := c.pageLimit(defaultPageLimit)
	if err != nil {
		return err
	}
	var topics []topicView
	for t := range a.broker.VisibleTopics(c.Request().Context(), asPath(c.query.Get("prefix")), c.query.Get("cursor")) {
		if topics = append(topics, a.viewTopic(t)); len(topics) > limit {
			break
		}
	}
	return c.JSON(http.StatusOK, pageOf(topics, limit, func(t topicView) string { return t.Stream }))
}

func (a *admin) describeTopic(c call) error {
	t, err := a.topic(c)
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, a.detailTopic(t))
}

// configValue is a string, or a number or a boolean as it was written.
type configValue string

func (v *configValue) UnmarshalJSON(text []byte) error {
	switch {
	case bytes.HasPrefix(text, []byte(`"`)):
		return json.Unmarshal(text, (*string)(v))
	case bytes.ContainsAny(text, "[{"):
		return errors.New("a config's value is a string, a number or a boolean")
	}
	*v = configValue(text)
	return nil
}

// topicChange leaves alone what it does not name. A null config takes its default.
type topicChange struct {
	Partitions *int32                  `json:"partitions"`
	Configs    map[string]*configValue `json:"configs"`
}

func (change topicChange) overrides(config *topicconfig.Config) (map[string]string, error) {
	var changes []topicconfig.Change
	for name, value := range change.Configs {
		if value == nil {
			changes = append(changes, topicconfig.Change{Op: topicconfig.Delete, Name: name})
		} else {
			changes = append(changes, topicconfig.Change{Op: topicconfig.Set, Name: name, Value: string(*value)})
		}
	}
	return config.With(changes)
}

func (a *admin) createTopic(c call) error {
	asked, err := readJSON[struct {
		Name string `json:"name"`
		topicChange
	}](a, c)
	if err != nil {
		return err
	}
	spec := broker.TopicSpec{Name: asked.Name, Partitions: -1}
	if asked.Partitions != nil {
		spec.Partitions = *asked.Partitions
	}
	if spec.Configs, err = asked.overrides(nil); err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	t, err := a.broker.CreateTopic(ctx, spec)
	if err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderLocation, "/admin/topics/"+t.Name)
	return c.JSON(http.StatusCreated, a.detailTopic(t))
}

func (a *admin) patchTopic(c call) error {
	change, err := readJSON[topicChange](a, c)
	if err != nil {
		return err
	}
	t, err := a.topic(c)
	if err != nil {
		return err
	}
	// Configs and partitions are two commands, so both are checked before either is made.
	for _, validateOnly := range []bool{true, false} {
		if err := change.apply(c, a.broker, t, validateOnly); err != nil {
			return err
		}
	}
	return a.describeTopic(c)
}

func (change topicChange) apply(c call, b *broker.Broker, t *broker.Topic, validateOnly bool) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	if len(change.Configs) > 0 {
		if err := b.AlterTopic(ctx, t, change.overrides, validateOnly); err != nil {
			return err
		}
	}
	if change.Partitions == nil || *change.Partitions == t.Partitions() {
		return nil
	}
	return b.GrowTopic(ctx, t, *change.Partitions, validateOnly)
}

func (a *admin) deleteTopic(c call) error {
	t, err := a.topic(c)
	if err != nil {
		return err
	}
	ctx, cancel := c.withTimeout()
	defer cancel()
	if err := a.broker.DeleteTopic(ctx, t); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
