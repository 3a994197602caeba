package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

const maxSecretBytes = 4 << 10

var errNoInput = errors.New("no token was given")

// readSecret takes one line from a terminal, or all of any other input.
func readSecret(ctx context.Context, console report.Console) (string, error) {
	read := func() (string, error) {
		text, err := io.ReadAll(io.LimitReader(console.In, maxSecretBytes+1))
		if len(text) > maxSecretBytes {
			return "", fmt.Errorf("standard input is over %d bytes, and so not a token", maxSecretBytes)
		}
		return strings.TrimPrefix(string(text), "\uFEFF"), err
	}
	if tty, ok := console.In.(*os.File); ok && report.IsTerminal(tty) {
		before, err := term.MakeRaw(int(tty.Fd())) // Before the prompt, so that no quick paste is shown.
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(int(tty.Fd()), before) }() // It fails only if the terminal is gone.
		read = func() (string, error) { return prompt(tty, console.Err) }
	}
	type result struct {
		secret string
		err    error
	}
	done := make(chan result, 1)
	go func() { // A signal does not end a read.
		secret, err := read()
		done <- result{secret, err}
	}()
	select {
	case r := <-done:
		return r.secret, r.err
	case <-ctx.Done():
		return "", errNoInput
	}
}

func prompt(keys io.Reader, screen io.Writer) (string, error) {
	secret, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys, screen}, "").ReadPassword("Token: ")
	if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D.
		_, _ = io.WriteString(screen, "\r\n")
		return "", errNoInput
	}
	return secret, err
}
