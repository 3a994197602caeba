package pgconnect

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// namesAFile matches the settings for which parsing opens a file, and an escape that could spell one.
var namesAFile = regexp.MustCompile(`(?i)file|cert|key|service|%[4-7][0-9a-f]`)

// FuzzURL puts an unescaped password in each place that takes one.
func FuzzURL(f *testing.F) {
	const secret = "s3cret"
	f.Setenv("PGPASSFILE", filepath.Join(f.TempDir(), "none"))
	f.Add("db:1/pico", "", "")
	f.Add("db:1", "a", "b")
	f.Add("me@[::1]:1,other/pico?application_name=a%20b&connect_timeout=1", "#", "%")
	f.Fuzz(func(t *testing.T, place, before, after string) {
		password := before + secret + after
		urls := []string{"postgres://me:" + password + "@" + place}
		if !strings.Contains(before, "&") { // What follows one is another parameter.
			urls = append(urls, "postgres://"+place+"?password="+password, "postgres://"+place+"&password="+password)
		}
		for _, url := range urls {
			if namesAFile.MatchString(url) || strings.Count(url, secret) > 1 {
				continue
			}
			config, err := parse(url)
			shown := fmt.Sprint(err)
			if err == nil {
				shown = fmt.Sprint(nameOf(&config.ConnConfig.Config), config.ConnConfig.User, config.ConnConfig.RuntimeParams)
			}
			if strings.Contains(shown, secret) {
				t.Fatalf("%s shows as %s", url, shown)
			}
		}
	})
}
