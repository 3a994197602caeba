package httpview

import (
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/picokafka/picokafka/broker/state"
	"github.com/picokafka/picokafka/schemas"
)

type versionView struct {
	Version int32  `json:"version"`
	ID      int32  `json:"id"`
	Format  string `json:"format"`
}

func viewVersion(view *state.Registry, v state.Version) versionView {
	return versionView{v.Number, v.ID, schemas.Format(view.Schema(v.ID).Format).String()}
}

type subjectView struct {
	Subject       string      `json:"subject"`
	Compatibility string      `json:"compatibility"`
	VersionCount  int         `json:"versionCount"`
	Latest        versionView `json:"latest"`
}

type schemaView struct {
	Subject       string `json:"subject"`
	Compatibility string `json:"compatibility"`
	versionView
	References []schemaReference `json:"references"`
	Schema     string            `json:"schema"`
}

func seesSubjectInPath(c call) error { return c.principal().CheckSeesSubject(c.param("subject")) }

// fromRegistry answers with what look makes of the current registry.
func fromRegistry[T any](a *admin, c call, look func(*state.Registry) (T, error)) error {
	ctx, cancel := c.withTimeout()
	defer cancel()
	var reply T
	err := a.broker.Registry().Look(ctx, func(view *state.Registry) (err error) {
		reply, err = look(view)
		return err
	})
	if errors.Is(err, state.ErrNoVersion) {
		return refuse(http.StatusNotFound, "not_found", "%v", err)
	}
	if err != nil {
		return err
	}
	return c.JSON(http.StatusOK, reply)
}

func (a *admin) listSubjects(c call) error {
	limit, err := c.pageLimit(defaultPageLimit)
	if err != nil {
		return err
	}
	text, err := c.searchText()
	if err != nil {
		return err
	}
	return fromRegistry(a, c, func(view *state.Registry) (listing[subjectView], error) {
		var subjects []subjectView
		last := c.query.Get("cursor")
		for name := range view.Versions(false) {
			if name <= last {
				continue
			}
			if last = name; !text.isIn(name) || !c.principal().SeesSubject(name) {
				continue
			}
			versions, _ := view.Subject(name).Listed(false) // It has the one that led here.
			subjects = append(subjects, subjectView{name, view.Policy(name).Compatibility, len(versions), viewVersion(view, versions[len(versions)-1])})
			if len(subjects) > limit {
				break
			}
		}
		return pageOf(subjects, limit, func(s subjectView) string { return s.Subject }), nil
	})
}

func (a *admin) listSchemaVersions(c call) error {
	limit, after, err := c.numberedPage(defaultPageLimit)
	if err != nil {
		return err
	}
	return fromRegistry(a, c, func(view *state.Registry) (listing[versionView], error) {
		versions, err := view.Subject(c.param("subject")).Listed(false)
		var views []versionView
		for _, v := range slices.DeleteFunc(versions, func(v state.Version) bool { return int64(v.Number) <= after }) {
			views = append(views, viewVersion(view, v))
		}
		return pageOf(views, limit, func(v versionView) string { return strconv.Itoa(int(v.Version)) }), err
	})
}

func (a *admin) schemaVersion(c call) error {
	subject, asked := c.param("subject"), int64(state.Latest)
	if text := c.param("version"); text != "latest" {
		var err error
		if asked, err = number("the version", text, 0); err != nil || asked > math.MaxInt32 {
			return badRequest("the version is latest or a number up to %d, and is %.40q", math.MaxInt32, text)
		}
	}
	return fromRegistry(a, c, func(view *state.Registry) (schemaView, error) {
		v, err := view.Subject(subject).Version(int32(asked), false)
		if err != nil {
			return schemaView{}, err
		}
		s := view.Schema(v.ID)
		reply := schemaView{subject, view.Policy(subject).Compatibility, viewVersion(view, v), []schemaReference{}, s.Text}
		for _, ref := range s.Refs {
			reply.References = append(reply.References, schemaReference{ref.Name, ref.Subject, ref.Version})
		}
		return reply, nil
	})
}
