package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/BurntSushi/toml"

	"github.com/picokafka/picokafka/cmd/picokafka/internal/textfile"
)

const maxFileBytes = 1 << 20

// file is config.toml.
type file struct {
	Default  string             `toml:"default_profile,omitempty"`
	Profiles map[string]Profile `toml:"profiles,omitempty"`
}

func path() (string, error) {
	if chosen := os.Getenv("PICO_CONFIG"); chosen != "" {
		return chosen, nil
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("set PICO_CONFIG to the file for profiles: %w", err)
	}
	return filepath.Join(dir, "pico", "config.toml"), nil
}

// load takes a missing file for an empty one.
func load() (*file, error) {
	f := &file{Profiles: map[string]Profile{}}
	name, err := path()
	if err != nil {
		return f, nil // An account with no home has no profiles.
	}
	text, err := textfile.Read(name, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	decoded, err := toml.Decode(string(text), f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if unknown := decoded.Undecoded(); len(unknown) > 0 {
		return nil, fmt.Errorf("%s: the key %s is not known", name, unknown[0])
	}
	return f, nil
}

func (f *file) names() []string { return slices.Sorted(maps.Keys(f.Profiles)) }

// Names returns those of the saved profiles, in order.
func Names() ([]string, error) {
	f, err := load()
	if err != nil {
		return nil, err
	}
	return f.names(), nil
}

func (f *file) profile(name string) (Profile, error) {
	p, ok := f.Profiles[name]
	if !ok {
		return p, fmt.Errorf("there is no profile %q: picokafka config ls lists them", name)
	}
	return p, nil
}

// update saves what change makes of the file.
func update(change func(*file) error) error {
	f, err := load()
	if err != nil {
		return err
	}
	if err := change(f); err != nil {
		return err
	}
	name, err := path()
	if err != nil {
		return err
	}
	return replace(name, f)
}

// replace leaves the old file or the new one, whatever fails.
func replace[Content *file | credentials](name string, content Content) error {
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target // A link into someone's dotfiles stays one.
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so nothing can be saved there", name)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	fresh, err := os.CreateTemp(filepath.Dir(name), ".config-*") // With mode 0600.
	if err != nil {
		return err
	}
	defer os.Remove(fresh.Name())
	encoder := toml.NewEncoder(fresh)
	encoder.Indent = ""
	if err := cmp.Or(encoder.Encode(content), fresh.Sync(), fresh.Close()); err != nil {
		return err
	}
	return os.Rename(fresh.Name(), name)
}
