package main

import "testing"

// parse returns the checked flags of a serve command.
func parse(args []string) (*serveFlags, error) {
	var line commandLine
	if _, err := line.parse(args); err != nil {
		return nil, err
	}
	return &line.Serve, line.Serve.check()
}

func TestANodesVariablesDoNotReachTheAdminVerbs(t *testing.T) {
	t.Setenv("PICO_SLOTS", "0")
	t.Setenv("PICO_DISCARD_WAL", "true")
	t.Setenv("PICO_ADMIN_ENDPOINT", "http://node2.invalid")
	var line commandLine
	if _, err := line.parse([]string{"admin", "set-slots", "1"}); err == nil {
		t.Error("set-slots took its weight from the environment")
	}
	_, err := line.parse([]string{"admin", "remove-node", "1"})
	if err != nil || line.Admin.RemoveNode.DiscardWAL || line.Admin.Endpoint != "http://node2.invalid" {
		t.Errorf("got %+v, %v", line.Admin, err)
	}
}
