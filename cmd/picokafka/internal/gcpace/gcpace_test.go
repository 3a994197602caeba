package gcpace

import "testing"

func TestPercent(t *testing.T) {
	const mib = 1 << 20
	for _, tc := range []struct {
		name            string
		live, allocated uint64
		want            int
	}{
		{"before the first collection", 0, 0, 100},
		{"idle", 8 * mib, mib, 100},
		{"small and busy", 32 * mib, 500 * mib, 200},
		{"tiny and busy", 4 * mib, 500 * mib, 400},
		{"middling", 256 * mib, 500 * mib, 50},
		{"large", 900 * mib, 500 * mib, 30},
	} {
		if got := percent(tc.live, tc.allocated); got != tc.want {
			t.Errorf("%s: got %d, want %d", tc.name, got, tc.want)
		}
	}
}
