package launch

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

func cpuOf(pid int) (time.Duration, error) {
	// This is how clock_getcpuclockid(3) names the CPU clock of a process.
	const scheduledTimeClock = 2
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|scheduledTimeClock), &cpu); err != nil {
		return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
	}
	return time.Duration(cpu.Nano()), nil
}

func usageOf(pid int) (Usage, error) {
	cpu, err := cpuOf(pid)
	if err != nil {
		return Usage{}, err
	}
	// VmHWM starts afresh at exec, while the figure from wait4 includes the parent's memory.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	usage := Usage{CPU: cpu}
	for field, size := range map[string]*int64{"VmRSS:": &usage.RSSBytes, "VmHWM:": &usage.PeakRSSBytes} {
		_, kib, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(kib, size); err != nil {
			return Usage{}, fmt.Errorf("%s of process %d: %w", field, pid, err)
		}
		*size <<= 10
	}
	return usage, nil
}

// familyCPU adds up a process, its children, and the children that it has waited for.
func familyCPU(parent int) (time.Duration, error) {
	total, err := cpuOf(parent)
	if err != nil {
		return 0, err
	}
	_, reaped := lineageOf(parent) // First, so that no child counts twice.
	children, err := childrenOf(parent)
	for _, pid := range children {
		cpu, _ := cpuOf(pid) // One that has just ended counts for nothing until it is waited for.
		total += cpu
	}
	return total + reaped, err
}

func childrenOf(parent int) (children []int, err error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if itsParent, _ := lineageOf(pid); itsParent == parent {
				children = append(children, pid)
			}
		}
	}
	return children, err
}

// lineageOf returns a process's parent, and the CPU time of the children that it has waited for. They are 0 if it is gone.
func lineageOf(pid int) (parent int, reaped time.Duration) {
	// Fields of proc_pid_stat(5), counted from the one after the name, which may hold spaces.
	const parentField, userField, systemField, tick = 1, 13, 14, 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= systemField {
		return 0, 0
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field])
		return n
	}
	return number(parentField), time.Duration(number(userField)+number(systemField)) * tick
}
