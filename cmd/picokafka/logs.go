package main

import (
	"fmt"
	"io"
	"log/slog"
)

const logJSON = "json"

func (f *serveFlags) newLogger(out io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.LogLevel)) // The parser has allowed only its names.
	if f.LogFormat == logJSON {
		return slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: asInText}))
	}
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
}

// asInText keeps JSON from showing a duration as nanoseconds, or the fields of a value that knows how to print itself.
func asInText(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		if printable, ok := attr.Value.Any().(fmt.Stringer); ok {
			return slog.String(attr.Key, fmt.Sprint(printable))
		}
	}
	return attr
}
