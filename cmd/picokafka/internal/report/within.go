package report

import (
	"cmp"
	"fmt"
)

// Within refuses a flag's value that is out of range, or is not a number.
func Within[N cmp.Ordered](name string, value, least, most N) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s must be between %v and %v, not %v", name, least, most, value)
}
