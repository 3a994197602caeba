package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
)

// logHandler puts a process's log into the history, and takes an error for a violation unless a fault explains it.
type logHandler struct{ p *process }

func (h *logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo && h.p.life.Err() == nil
}

func (h *logHandler) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h *logHandler) WithGroup(string) slog.Handler      { return h }

func (h *logHandler) Handle(_ context.Context, r slog.Record) error {
	history, line, explained := h.p.world.history, r.Message, false
	r.Attrs(func(a slog.Attr) bool {
		line += fmt.Sprint(" ", a)
		if err, isError := a.Value.Any().(error); isError && r.Message != "unmapped error" {
			explained = isOurDoing(err)
		}
		return true
	})
	history.note(h.p.node.name, "%s %s", r.Level, line)
	switch {
	case r.Level >= slog.LevelError && !explained:
		history.violate("%s logged an error: %s", h.p.node.name, line)
	case strings.HasPrefix(line, "took over a node"):
		history.count(tookOver)
	case strings.Contains(r.Message, "torn"):
		history.count(tornFrameCut)
	}
	return nil
}
