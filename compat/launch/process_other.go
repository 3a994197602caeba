//go:build !linux

package launch

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

var errNeedsLinux = fmt.Errorf("inspecting a process needs Linux: %w", errors.ErrUnsupported)

func usageOf(int) (Usage, error) { return Usage{}, errNeedsLinux }

func familyCPU(int) (time.Duration, error) { return 0, errNeedsLinux }

func childrenOf(int) ([]int, error) { return nil, errNeedsLinux }
