package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/picokafka/picokafka/broker/access"
	"github.com/picokafka/picokafka/cmd/picokafka/internal/report"
)

type bootstrapVerb struct {
	ID   string `arg:"" optional:"" default:"root" help:"The token's id, by default root."`
	File string `env:"-" placeholder:"PATH" completes:"file" help:"Write it to this new file, with mode 0600, and not to standard output."`
}

func (bootstrapVerb) Help() string {
	return `It needs no node. A node that starts with the token as --auth-bootstrap-token, or with the file as
--auth-bootstrap-token-file, gives it every right. Examples:

    picokafka auth bootstrap
    picokafka auth bootstrap ops/root --file root.token`
}

func (v bootstrapVerb) Execute(_ context.Context, console report.Console) error {
	credential, err := access.NewCredential(v.ID)
	if err != nil {
		return err
	}
	if _, err := access.NewToken(credential, access.Root()); err != nil { // As a node would.
		return err
	}
	if v.File == "" || v.File == "-" {
		_, err := fmt.Fprintln(console.Out, credential.Wire())
		return err
	}
	if err := writeNew(v.File, credential.Wire()); err != nil {
		return err
	}
	fmt.Fprintln(console.Err, "written", report.Field("id", v.ID), report.Field("file", v.File))
	return nil
}

func writeNew(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and may be the only copy of a token: give another --file", path)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
