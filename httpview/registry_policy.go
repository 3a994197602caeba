package httpview

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/picokafka/picokafka/broker/state"
)

// registryConfig is what GET and DELETE give. PUT calls the level by another name.
type registryConfig struct {
	Level     string `json:"compatibilityLevel"`
	Normalize bool   `json:"normalize,omitempty"`
}

type registryConfigChange struct {
	Level     string `json:"compatibility,omitempty"`
	Normalize *bool  `json:"normalize,omitempty"`
	// These are refused, since they would change what a subject means.
	Alias string `json:"alias,omitempty"`
	Group string `json:"compatibilityGroup,omitempty"`
}

type registryMode struct {
	Mode string `json:"mode"`
}

var (
	errNoOwnConfig = refuseInRegistry(40408, "the subject has no compatibility level of its own")
	errNoOwnMode   = refuseInRegistry(40409, "the subject has no mode of its own")
)

func (c registryCall) mayInherit() bool { return c.subject() == "" || c.asks("defaultToGlobal") }

func showConfig(c registryCall, view *state.Registry) (registryConfig, error) {
	if own := view.Subject(c.subject()).Policy; own.Compatibility == "" && own.Normalize == "" && !c.mayInherit() {
		return registryConfig{}, errNoOwnConfig
	}
	p := view.Policy(c.subject())
	return registryConfig{p.Compatibility, p.Normalize == "true"}, nil
}

func setConfig(ctx context.Context, c registryCall) (registryConfigChange, error) {
	asked, err := readRegistryBody[registryConfigChange](c)
	if err != nil {
		return asked, err
	}
	if asked.Alias != "" || asked.Group != "" {
		return asked, refuseInRegistry(42205, "aliases and compatibility groups are not supported")
	}
	if asked.Level = strings.ToUpper(asked.Level); asked.Level == "" && asked.Normalize == nil {
		return asked, refuseInRegistry(42203, "the body must give compatibility or normalize")
	}
	return asked, c.Configure(ctx, c.subject(), false, func(p *state.Policy) error {
		if p.Compatibility = cmp.Or(asked.Level, p.Compatibility); asked.Normalize != nil {
			p.Normalize = strconv.FormatBool(*asked.Normalize)
		}
		return nil
	})
}

func resetConfig(ctx context.Context, c registryCall) (registryConfig, error) {
	before, err := looking(showConfig)(ctx, c)
	if err != nil {
		return before, err
	}
	return before, c.Configure(ctx, c.subject(), false, func(p *state.Policy) error {
		p.Compatibility, p.Normalize = "", ""
		return nil
	})
}

func showMode(c registryCall, view *state.Registry) (registryMode, error) {
	if view.Subject(c.subject()).Policy.Mode == "" && !c.mayInherit() {
		return registryMode{}, errNoOwnMode
	}
	return registryMode{view.Policy(c.subject()).Mode}, nil
}

func setMode(ctx context.Context, c registryCall) (registryMode, error) {
	asked, err := readRegistryBody[registryMode](c)
	if err != nil {
		return asked, err
	}
	if asked.Mode = strings.ToUpper(asked.Mode); asked.Mode == "" {
		return asked, refuseInRegistry(42204, "the body must give a mode")
	}
	return asked, c.changeMode(ctx, asked.Mode)
}

func resetMode(ctx context.Context, c registryCall) (registryMode, error) {
	before, err := looking(showMode)(ctx, c)
	if err != nil {
		return before, err
	}
	return before, c.changeMode(ctx, "")
}

func (c registryCall) changeMode(ctx context.Context, mode string) error {
	return c.Configure(ctx, c.subject(), c.asks("force"), func(p *state.Policy) error {
		p.Mode = mode
		return nil
	})
}
