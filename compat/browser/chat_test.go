//go:build realtools

package browser

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// room is what has been said in one, as a tab should show it.
type room []string

func (r *room) add(name, text string) { *r = append(*r, fmt.Sprintf("%d %s: %s", len(*r), name, text)) }

func (r *room) say(b tab, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.enter(text)
		r.add(b.name, text)
	}
}

func (r *room) isSeenBy(tabs ...tab) {
	for _, b := range tabs {
		b.t.Helper()
		b.awaitMessages(*r)
	}
}

func TestChat(t *testing.T) {
	browser := startChromium(t, tabsScript)
	picokafka, example := build(t)
	t.Run("with a node of its own", func(t *testing.T) { testAlone(t, browser, picokafka, example) })
	t.Run("on a cluster", func(t *testing.T) { testOnACluster(t, browser, picokafka, example) })
}

// testAlone is make chat, but for the ports.
func testAlone(t *testing.T, browser *chromium, picokafka, example string) {
	addrs, err := launch.FreeAddrs(2)
	check(t, err)
	_, url := startExample(t, example, "-start", picokafka, "-nodes", "http://"+addrs[0], "-brokers", addrs[1])
	cy := browser.join(t, "Cy", url)
	defer cy.do("open", "about:blank")
	var general room
	general.say(cy, "hello")
	general.isSeenBy(cy)
	cy.await("the count", func(v view) bool { return strings.HasPrefix(v.Total, "1 in all rooms") })

	// A newcomer to a long room gets its last 200 messages.
	var lines strings.Builder
	for i := range 250 {
		fmt.Fprintf(&lines, `{"name":"cli","text":"%d"}`+"\n", i)
		general.add("cli", fmt.Sprint(i))
	}
	run(t, lines.String(), picokafka, "append", "/chat/rooms/general", "--batch=250", "--endpoint=http://"+addrs[0])
	general.isSeenBy(cy)
	cy.do("reload")
	cy.awaitMessages(general[len(general)-200:])

	run(t, "", picokafka, "close", "/chat/rooms/general", "--endpoint=http://"+addrs[0])
	cy.enter("too late")
	cy.await("a refusal", func(v view) bool { return v.Status == "Closed" && strings.HasPrefix(v.Outbox, "Not sent") })
}

func testOnACluster(t *testing.T, browser *chromium, picokafka, example string) {
	cluster, err := launch.StartCluster(deadline(t), launch.ClusterConfig{
		Binary: picokafka, Dir: t.TempDir(), WALInPostgres: true, Flags: []string{"--sse-max-duration-sec=3"},
		Env: []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"},
	}, 2)
	check(t, err)
	t.Cleanup(func() {
		if cluster.Close(); t.Failed() {
			t.Log(cluster.Logs())
		}
	})
	first, second := "http://"+cluster.Node(1).HTTPAddr, "http://"+cluster.Node(2).HTTPAddr
	brokers := strings.Join(cluster.KafkaAddrs(), ",")
	counter, url := startExample(t, example, "-nodes", first+","+second, "-brokers", brokers)

	// Each tab starts on another node, so one of them is not on the room's owner.
	ann := browser.join(t, "Ann", url)
	bob := browser.join(t, "Bob", strings.Replace(url, first+","+second, second+","+first, 1))
	var general, ideas room
	general.say(ann, "Morning! Is this really just fetch and EventSource?")
	general.isSeenBy(ann, bob)
	general.say(bob, `It is. Even <img src=x onerror="alert(1)"> stays text, and so does naïve 日本語`)
	general.isSeenBy(ann, bob)

	ann.do("loseAnAnswer")
	general.say(ann, "The answer to this one gets lost, so I will send it twice.")
	general.isSeenBy(ann, bob)

	var stream struct{ OwnerNodeID int32 }
	owner := func() *launch.Pico {
		out := run(t, "", picokafka, "admin", "--json", "--admin-endpoint=http://"+cluster.Node(1).AdminAddr, "stream", "/chat/rooms/general")
		check(t, json.Unmarshal([]byte(out), &stream))
		return cluster.Node(stream.OwnerNodeID)
	}
	killed := owner()
	killed.Kill()
	general.say(bob, "I killed the room's node.", "Did these two arrive?")
	general.isSeenBy(ann, bob)
	check(t, killed.Start(deadline(t)))

	stopped := owner()
	stopped.RequestStop()
	general.say(ann, "Both, once each. Now I am restarting the other.")
	check(t, stopped.Wait(deadline(t)))
	check(t, stopped.Start(deadline(t)))
	general.isSeenBy(ann, bob)

	run(t, `{"name":"kcat","text":"Hello from a Kafka producer."}`+"\n", "kcat", "-P", "-b", brokers, "-t", "chat.rooms.general", "-X", "enable.idempotence=true")
	general.add("kcat", "Hello from a Kafka producer.")
	general.isSeenBy(ann, bob)

	bob.reach("Shift+Tab", "new-room")
	bob.enter("ideas")
	bob.await("the new room", func(v view) bool { return v.Title == "# ideas" && v.Focus == "text" })
	ideas.say(bob, "A room of our own")
	ideas.isSeenBy(bob)
	rooms := []string{fmt.Sprint("# general ", len(general)), "# ideas 1"}
	total := fmt.Sprint(len(general) + len(ideas))
	ann.await("the consumer's counts", func(v view) bool { return slices.Equal(v.Rooms, rooms) && strings.HasPrefix(v.Total, total+" ") })
	if !strings.Contains(counter.Stdout(), `{"total":`+total+",") {
		t.Errorf("the consumer printed:\n%s", counter.Stdout())
	}
	general.isSeenBy(ann)
	ann.do("screenshot", filepath.Join(t.ArtifactDir(), "chat.png"))

	ann.reach("Shift+Tab", "# ideas")
	ann.do("press", "Enter")
	ideas.isSeenBy(ann)

	var inKafka room
	for line := range strings.Lines(run(t, "", "kcat", "-C", "-e", "-q", "-b", brokers, "-t", "chat.rooms.general")) {
		var message struct{ Name, Text string }
		check(t, json.Unmarshal([]byte(line), &message))
		inKafka.add(message.Name, message.Text)
	}
	if !slices.Equal(inKafka, general) {
		t.Errorf("kcat shows %q, want %q", inKafka, general)
	}
}
