package classic

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite the output in testdata, to be reviewed")

// TestScripts runs the stories in testdata. A line that starts at the margin is
// a comment or a command, and the indented lines below it are its output.
//
//	delay D                          set the initial rebalance delay
//	join C [static=I] [protocols=range:metadata,...] [type=T] [session=D]
//	       [rebalance=D] [two-step] [can-skip] [id=ID]
//	sync C [to=C:share,...] [protocol=P] [generation=N]
//	heartbeat C, commit C [generation=N] [id=ID]
//	leave C... , remove INSTANCE, hangup C
//	wait D                           let time pass, with its ticks
//	saved [N]                        confirm the latest snapshot, or number N
//	restart                          restore the last confirmed snapshot
//	describe
//	form C[/INSTANCE]...             bring a new group to Stable, silently
//
// A client C remembers its member id, instance id and generation.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			got := newScript(t).run(string(want))
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the output differs from the script; got:\n%s", got)
			}
		})
	}
}

var epoch = time.Unix(1_800_000_000, 0)

func testConfig() *Config {
	ids := 0
	return &Config{SaveTimeout: 5 * time.Second, NewID: func() string { ids++; return strconv.Itoa(ids) }}
}

type script struct {
	t         *testing.T
	config    *Config
	group     *Group
	now       time.Time
	clients   map[string]*client
	calls     []scriptCall // by ticket, from 1
	snapshots []*Snapshot  // by serial, from 1
	durable   *Snapshot
	status    string
	output    []string
}

type client struct {
	name string
	Caller
	latest Ticket
}

type scriptCall struct {
	*client
	verb string
}

func newScript(t *testing.T) *script {
	config := testConfig()
	return &script{t: t, config: config, group: New(config), now: epoch, clients: map[string]*client{}, status: "Empty, generation 0"}
}

func (s *script) run(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if strings.TrimSpace(line) != "" && line[0] != '#' {
			s.output = nil
			s.do(line)
			for _, result := range s.output {
				out.WriteString("    " + result + "\n")
			}
		}
	}
	return out.String()
}

func (s *script) do(line string) {
	words := strings.Fields(line)
	options := map[string]string{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		options[key] = value
	}
	switch verb, args := words[0], words[1:]; verb {
	case "delay":
		s.config.InitialDelay = s.duration(args[0])
	case "join":
		s.join(s.client(args[0]), options)
	case "sync":
		s.sync(s.client(args[0]), options)
	case "heartbeat":
		s.print("%s", outcome(s.group.Heartbeat(s.now, s.caller(s.client(args[0]), options))))
	case "commit":
		s.print("%s", outcome(s.group.AdmitCommit(s.now, s.caller(s.client(args[0]), options))))
	case "leave", "remove":
		s.leave(verb, args)
	case "hangup":
		s.group.Abandon(s.now, s.client(args[0]).latest)
	case "wait":
		s.wait(s.duration(args[0]))
	case "saved":
		serial := len(s.snapshots)
		if len(args) > 0 {
			serial = s.number(args[0])
		}
		s.durable = s.snapshots[serial-1]
		s.group.Saved(s.now, uint64(serial))
	case "restart":
		s.group, s.snapshots = Restore(s.config, s.now, s.durable), nil
	case "describe":
		d := s.group.Describe()
		s.print("%v, type %q, protocol %q, members %s", d.State, d.ProtocolType, d.Protocol, formatMembers(d.Members))
	case "form":
		s.form(args)
	default:
		s.t.Fatalf("unknown command %q", line)
	}
	s.report("")
}

func (s *script) client(name string) *client {
	if s.clients[name] == nil {
		s.clients[name] = &client{name: name, Caller: Caller{Generation: -1}}
	}
	return s.clients[name]
}

func (s *script) caller(c *client, options map[string]string) Caller {
	caller := c.Caller
	if id, ok := options["id"]; ok {
		caller.MemberID = id
	}
	if generation, ok := options["generation"]; ok {
		caller.Generation = int32(s.number(generation))
	}
	return caller
}

func (s *script) call(c *client, verb string) Call {
	s.calls = append(s.calls, scriptCall{c, verb})
	c.latest = Ticket(len(s.calls))
	return Call{Now: s.now, Ticket: c.latest, Room: MaxGroupBytes}
}

func (s *script) join(c *client, options map[string]string) {
	c.InstanceID = cmp.Or(options["static"], c.InstanceID)
	req := JoinRequest{
		MemberID:         s.caller(c, options).MemberID,
		InstanceID:       c.InstanceID,
		ClientID:         c.name,
		SessionTimeout:   s.duration(cmp.Or(options["session"], "30s")),
		RebalanceTimeout: s.duration(cmp.Or(options["rebalance"], "20s")),
		ProtocolType:     cmp.Or(options["type"], ConsumerType),
	}
	_, req.TwoStep = options["two-step"]
	_, req.CanSkipAssignment = options["can-skip"]
	for protocol := range strings.SplitSeq(cmp.Or(options["protocols"], "range"), ",") {
		name, metadata, _ := strings.Cut(protocol, ":")
		req.Protocols = append(req.Protocols, Protocol{name, []byte(metadata)})
	}
	s.group.Join(s.call(c, "join"), req)
}

func (s *script) sync(c *client, options map[string]string) {
	req := SyncRequest{Caller: s.caller(c, options)}
	if protocol, ok := options["protocol"]; ok {
		req.Protocol = &protocol
	}
	for entry := range strings.SplitSeq(options["to"], ",") {
		name, share, _ := strings.Cut(entry, ":")
		req.Assignments = append(req.Assignments, Assignment{s.client(name).MemberID, []byte(share)})
	}
	s.group.Sync(s.call(c, "sync"), req)
}

func (s *script) leave(verb string, names []string) {
	var leavers []Caller
	for _, name := range names {
		if verb == "remove" {
			leavers = append(leavers, Caller{InstanceID: name})
		} else {
			leavers = append(leavers, s.client(name).Caller)
		}
	}
	for i, err := range s.group.Leave(s.now, leavers) {
		s.print("%s: %s", names[i], outcome(err))
	}
}

func (s *script) wait(d time.Duration) {
	start, end := s.now, s.now.Add(d)
	for due(end, s.group.Wake()) {
		if wake := s.group.Wake(); wake.After(s.now) {
			s.now = wake
		}
		s.group.Tick(s.now)
		s.report(fmt.Sprintf("after %v: ", s.now.Sub(start)))
	}
	s.now = end
}

func (s *script) form(members []string) {
	s.config.InitialDelay = time.Second
	var names, shares []string
	for i, member := range members {
		name, instance, _ := strings.Cut(member, "/")
		s.do("join " + name + " static=" + instance)
		names, shares = append(names, name), append(shares, fmt.Sprintf("%s:p%d", name, i))
	}
	s.do("wait 2s")
	for _, name := range names {
		s.do("sync " + name + " to=" + strings.Join(shares, ","))
	}
	s.do("saved")
	s.config.InitialDelay, s.output = 0, nil
	s.do("describe")
}

// report prints the group's output and any change of state.
func (s *script) report(prefix string) {
	if status := fmt.Sprintf("%v, generation %d", s.group.State(), s.group.generation); status != s.status {
		s.status = status
		s.print("%s%s", prefix, status)
	}
	output := s.group.TakeOutput()
	if output.Save != nil {
		s.snapshots = append(s.snapshots, output.Save)
		s.print("%ssave %d: generation %d, size %d", prefix, output.Serial, output.Save.Generation, len(output.Save.Members))
	}
	for _, r := range output.Replies {
		call := s.calls[r.Ticket-1]
		s.print("%s%s's %s: %s", prefix, call.name, call.verb, call.receive(r))
	}
}

func (c scriptCall) receive(r Reply) string {
	c.MemberID = cmp.Or(r.Join.MemberID, c.MemberID)
	switch {
	case r.Err != nil:
		return r.Err.Error()
	case c.verb == "sync":
		return fmt.Sprintf("%q", r.Sync.Assignment)
	}
	c.Generation = r.Join.Generation
	text := fmt.Sprintf("%s in generation %d, %s, led by %s", r.Join.MemberID, r.Join.Generation, r.Join.Protocol, r.Join.Leader)
	if r.Join.Members != nil {
		text += ", members " + formatMembers(r.Join.Members)
	}
	if r.Join.SkipAssignment {
		text += ", skip assignment"
	}
	return text
}

func formatMembers(members []MemberSummary) string {
	var texts []string
	for _, m := range members {
		text := m.ID
		if len(m.Metadata) > 0 {
			text += "(" + string(m.Metadata) + ")"
		}
		if len(m.Assignment) > 0 {
			text += ":" + string(m.Assignment)
		}
		texts = append(texts, text)
	}
	return fmt.Sprint(texts)
}

func outcome(err error) string {
	if err != nil {
		return err.Error()
	}
	return "ok"
}

func (s *script) print(format string, args ...any) {
	s.output = append(s.output, fmt.Sprintf(format, args...))
}

func (s *script) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}
