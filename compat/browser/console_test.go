//go:build realtools

package browser

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/picokafka/picokafka/compat/launch"
)

// TestConsole is one visit, so each part starts from what the one before has left.
func TestConsole(t *testing.T) {
	browser := startChromium(t, consoleScript)
	s := startSite(t)
	for _, part := range []struct {
		name string
		test func(operator, site)
	}{
		{"sign-in", testSignIn}, {"cluster", testCluster}, {"topics", testTopics}, {"keyboard", testKeyboard},
		{"records", testRecords}, {"markup", testMarkup}, {"tail", testTail}, {"groups", testGroups}, {"schemas", testSchemas},
		{"themes", testThemes}, {"narrow window", testNarrowWindow}, {"tokens", testTokens}, {"no right to list", testNoRightToList},
		{"lost node", testLostNode}, {"open node", testOpenNode},
	} {
		passed := t.Run(part.name, func(t *testing.T) {
			s.t = t
			part.test(operator{browser, t, "http://" + s.Node(1).AdminAddr}, s)
		})
		if !passed {
			return
		}
	}
}

func testSignIn(o operator, s site) {
	o.visit("topics/orders")
	o.see("Sign in")
	o.shoot("sign-in")
	o.signIn("not a token")
	o.see("That is not a token")
	o.signIn(launch.NewRootToken())
	o.see("The token was refused")
	o.signIn(s.root)
	o.see("Signed in as root", "Schema orders-value")
	o.want(`{"session":["picokafka.token"],"local":[],"cookie":""}`, "stored")
	o.visit("nowhere/%")
	o.see("No such page")
}

func testCluster(o operator, _ site) {
	o.visit("")
	o.see("Nodes serving 3 of 3", "Node 2 serving")
	o.tabTo("Node 2")
	o.do("find", "img", `^Throughput .* In: now .*, peak [1-9].*B/s\. Out: now .*, peak [1-9]`)
	o.do("find", "img", `^Append latency .* p99: now .*, peak [\d.]+ m?s`)
	o.do("see", `Busiest topics .*/clicks [\d.]+ \w+/s .*Largest topics .*/orders [\d.]+ KiB`)
	o.want("Node 2", "focus") // Its row has been refreshed since.
	o.shoot("cluster")
	o.do("press", "Enter")
	o.see("Listeners and roles", "Serves this console No")
	o.shoot("node")
}

func testTopics(o operator, s site) {
	o.follow("Topics")
	o.see("/orders orders", markupStream+" HTTP only")
	o.want("50", "count", "tbody tr")
	o.shoot("topics")
	o.push("Next")
	o.see("/sensors/54")
	o.do("reload")
	o.see("/sensors/54")
	o.miss("/orders")
	o.push("Previous")
	o.see("/orders")
	o.fill("Search by path or Kafka name", "no such thing")
	o.see("No topics match")
	o.fill("Search by path or Kafka name", "SORS.5")
	o.see("/sensors/50")
	o.want("5", "count", "tbody tr")
	o.want("#/topics?search=SORS.5", "address")

	o.push("Create topic")
	o.fill("Name", "orders", "Partitions", "2", "Other configs", "max.message.bytes=4096")
	o.do("choose", "Keep records", "86400000")
	o.push("Create")
	o.see("exists")
	o.shoot("create-topic")
	o.fill("Name", "refunds")
	o.push("Create")
	o.see("Partition 1 Node", "retention.ms 86400000", "max.message.bytes 4096")

	to := s.owner("refunds")%3 + 1
	o.push("Move partition 0")
	o.see("owns it now")
	o.do("choose", "To node", fmt.Sprint(to))
	o.shoot("move")
	o.push("Move")
	o.see(fmt.Sprintf("Partition 0 Node %d 0 0", to))

	o.push("Delete topic")
	o.fill("Type its path to confirm", "/orders")
	o.push("Delete")
	o.see("nothing was deleted")
	o.shoot("delete-topic")
	o.fill("Type its path to confirm", "/refunds")
	o.push("Delete")
	o.see("Deleted /refunds", "/clicks")
	o.do("back")
	o.see("Not found")
}

// testKeyboard finds a stream and appends to it with no pointer.
func testKeyboard(o operator, _ site) {
	o.visit("cluster")
	o.do("reload")
	o.see("Nodes serving")
	o.do("press", "Tab")
	o.want("Skip to content", "focus")
	o.do("press", "Enter")
	o.want("Cluster", "focus")
	o.do("press", "/")
	o.see("Create topic")
	o.do("write", "app.log")
	o.miss("/orders", "Loading")
	o.tabTo("/app/log")
	o.do("press", "Enter")
	o.see("Append record")
	o.want("/app/log", "focus")
	o.tabTo("Append record")
	o.do("press", "Enter")
	o.want("Value", "focus")
	o.do("press", "Escape")
	o.want("Append record", "focus")
	o.do("press", "Enter")
	o.do("write", "typed")
	o.tabTo("Append")
	o.do("press", "Enter")
	o.see("Appended at offset 0")
	o.tabTo("Records")
	o.do("press", "Enter")
	o.see("none typed 5 B")
	o.tabTo("Open record 0")
	o.do("press", "Enter")
	o.see("Record 0", "Value 5 B")
}

func testRecords(o operator, _ site) {
	o.visit("topics/orders")
	o.see("Partition 2 Node", "pico.schema orders-value")
	o.shoot("topic")
	o.follow("Partition 0")
	o.see("Offsets 35 to 59", `{"id":9007199254740993,"item":"saffron","note":null}`)
	o.shoot("records")
	o.push("Open record 59")
	o.see(`"id": 9007199254740993,`)
	o.shoot("record")
	o.push("Close")

	for _, step := range [][2]string{{"Previous", "10 to 34"}, {"Oldest", "0 to 24"}, {"Next", "25 to 49"}, {"Newest", "35 to 59"}} {
		o.push(step[0])
		o.see("Offsets " + step[1])
	}
	for _, jump := range [][2]string{{"7", "7 to 31"}, {"1000", "35 to 59"}} {
		o.fill("From offset", jump[0])
		o.push("Apply")
		o.see("Offsets " + jump[1])
	}
	o.fill("From offset", "", "Key is", "k1", "Value contains", `"id":4`)
	o.push("Apply")
	o.see("Searched offsets 0 to 59")
	o.do("reload")
	o.see(`"id":49,`)
	o.want("5", "count", "tbody tr") // 4, 40, 43, 46 and 49.

	o.visit("topics/orders/records?from=1")
	o.see(`{"id":1,`)
	o.do("click", "checkbox", "Decode")
	o.see("binary 00 00 00 00 02 02 06 74 65 61 00")
	o.do("click", "checkbox", "Decode")

	o.push("Append record")
	o.fill("Value", `{"id":"one","item":"salt"}`, "Key", "from-console", "Partition", "2", "Headers", "source=console")
	o.push("Append")
	o.see("field id")
	o.shoot("append")
	o.fill("Value", `{"id":1,"item":"salt"}`)
	o.push("Append")
	o.see(`from-console {"id":1,"item":"salt","note":null}`)
	o.push("Open record 0")
	o.see("Headers source console")
}

func testMarkup(o operator, _ site) {
	o.visit("topics")
	o.follow(markupStream)
	o.see(markupStream + " over HTTP")
	o.follow("Records")
	o.see(markupRecord, "binary ff 00 3c 62 3e", "tombstone", "long …")
	o.shoot("markup")
	for offset, shown := range []string{"Download " + markupRecord, "Only the first 65,536 characters", "ff 00 3c 62 3e ..<b> Headers <b>h <b>v"} {
		o.push(fmt.Sprint("Open record ", offset))
		o.see(shown)
		o.shoot(fmt.Sprint("markup-record-", offset))
		o.push("Close")
	}
	o.push("Open record 2")
	o.want("ff003c623e", "download", "Download value")
}

func testTail(o operator, s site) {
	s.move("app.log", 2)
	o.visit("topics/app.log/records")
	o.push("Live tail")
	o.see("Newest first", "typed")
	o.tabTo("Open record 0")
	s.append("app.log", "by way of node 2")
	o.see("by way of node 2")
	s.move("app.log", 3)
	s.append("app.log", "by way of node 3")
	o.do("see", "by way of node 3 .* by way of node 2 .* typed")
	o.want("Open record 0", "focus")
	o.want("3", "count", "tbody tr")
	o.shoot("tail")

	if calls := o.do("callsWhileHidden", "2200"); calls != "0" && calls != "1" { // One may have been on its way.
		o.t.Errorf("a hidden tab made %s calls in the time of three polls", calls)
	}
	s.append("app.log", numbered("burst %d.", 500)...)
	o.see("burst 499.", "300 offsets went by")
	s.append("app.log", "one more")
	o.see("one more")
	o.want("200", "count", "tbody tr")
	o.push("Stop tail")
	o.see("Offsets 479 to 503")
}

func testGroups(o operator, s site) {
	o.follow("Groups")
	o.do("see", `billing empty Node \d 0 3 51`, "analytics stable")
	o.shoot("groups")
	o.follow("analytics")
	o.see("dashboard", "clicks: 0, 1, 2, 3, 4, 5", "clicks 5")
	o.shoot("group")
	o.do("insist", "Reset offsets")
	o.see("Stop the group's consumers first")

	o.do("back")
	o.follow(markup)
	o.see("Lag 51", "orders 0 10 60 50")
	o.push("Reset offsets")
	o.do("choose", "Move to", "offset")
	o.fill("Partitions", "0", "Offset", "42")
	o.shoot("reset-offsets")
	o.push("Reset")
	o.see("Lag 19", "orders 0 42 60 18")
	o.push("Reset offsets")
	o.do("choose", "Move to", "time")
	o.fill("Local time", "2001-01-01T00:00")
	o.push("Reset")
	o.see("Lag 61")

	exists := func() bool {
		return strings.Contains(s.admin("GET /admin/groups?prefix="+url.QueryEscape(markup), ""), `"group"`)
	}
	o.push("Delete group")
	o.want("Cancel", "focus")
	if o.do("press", "Enter"); !exists() {
		o.t.Fatal("Cancel deleted the group")
	}
	o.push("Delete group")
	o.push("Delete")
	if o.see("Deleted "+markup, "billing"); exists() {
		o.t.Fatal("the group is still there")
	}
}

func testSchemas(o operator, _ site) {
	o.follow("Schemas")
	o.see("orders-value AVRO BACKWARD 2", "app.events-value JSON")
	o.shoot("schemas")
	o.follow("orders-value")
	o.see(`"name": "note"`)
	o.shoot("schema")
	o.follow("Version 1 id 1")
	o.see("Schema id 1", `"name": "item"`)
	o.miss(`"note"`)
}

func testThemes(o operator, _ site) {
	const light, dark = "rgb(245, 246, 249)", "rgb(14, 16, 22)"
	o.want(light, "background")
	o.do("prefer", "dark")
	o.want(dark, "background")
	o.do("click", "radio", "Use the light theme")
	o.want(light, "background")
	o.do("prefer", "light")
	o.do("press", "ArrowRight")
	o.do("reload")
	o.want(dark, "background")
	o.do("click", "radio", "Use the system theme")
	o.want(light, "background")
}

func testNarrowWindow(o operator, _ site) {
	o.do("resize", "400")
	for name, page := range map[string][2]string{
		"cluster": {"cluster", "Node 3"}, "topics": {"topics?search=app", "/app/log"}, "records": {"topics/orders/records", "saffron"}, "group": {"groups/billing", "Committed"},
	} {
		o.visit(page[0])
		o.see(page[1])
		o.shoot("narrow-" + name)
	}
	o.do("resize", "")
}

func testTokens(o operator, s site) {
	issue := func(id string) (secret string) {
		o.push("Issue token")
		o.fill("Id", id, "Streams", "/app/*")
		o.do("click", "checkbox", "Admin and console")
		o.do("click", "checkbox", "Read streams")
		o.shoot("issue-token")
		o.push("Issue")
		o.see("cannot show it again")
		secret = o.do("text", ".secret")
		o.shoot("token-secret")
		o.push("Close")
		o.miss(secret)
		return secret
	}
	o.follow("Tokens")
	revoked, reader := issue(markup), issue("apps/reader")
	o.see(markup+" stream: read /app/* admin", "apps/reader")
	o.shoot("tokens")
	o.push("Revoke " + markup)
	o.shoot("revoke-token")
	o.push("Revoke")
	o.miss(markup + " stream")

	o.push("Sign out")
	o.want(`{"session":[],"local":["picokafka.theme"],"cookie":""}`, "stored")
	o.signIn(revoked)
	o.see("The token was refused")
	o.signIn(reader)
	o.see("This token may not see tokens")
	o.follow("Cluster")
	o.see("This token may not see the cluster")
	o.shoot("reader-cluster")
	o.follow("Schemas")
	o.see("app.events-value")
	o.miss("orders-value")
	o.follow("Topics")
	o.see("This token sees only the streams /app/*", "/app/log")
	o.want("2", "count", "tbody tr")
	o.do("insist", "Create topic")
	o.see("This token lacks the right “create”")
	o.shoot("reader-topics")
	o.visit("access")
	o.see("Read records read yes", "Append records append no")
	o.shoot("reader-access")
	o.visit("topics/orders/records")
	o.see("This token may not see these records")

	o.visit("topics/app.log/records?live=1")
	o.see("one more")
	s.admin("DELETE /admin/tokens/apps/reader", "")
	o.see("The token is no longer accepted")
	o.miss("one more")
	o.signIn(s.root)
	o.see("one more")
}

func testNoRightToList(o operator, s site) {
	var issued struct{ Token string }
	reply := s.admin("POST /admin/tokens", `{"id":"bare","scope":{"streams":[{"exact":"/app/log"}],"ops":["read"],"audiences":["admin"]}}`)
	check(o.t, json.Unmarshal([]byte(reply), &issued))
	o.push("Sign out")
	o.visit("")
	o.signIn(issued.Token)
	o.see("This token may not list topics")
	o.shoot("no-right-to-list")
	o.fill("Path or Kafka name", "/app/log")
	o.push("Open")
	o.see("one more")
	o.push("Sign out")
	o.signIn(s.root)
}

func testLostNode(o operator, s site) {
	o.follow("Cluster")
	o.see("3 of 3", "Node 3 serving")
	s.Node(3).Kill()
	o.see("The charts lack node 3")
	o.shoot("lost-node")
	s.Node(1).Kill()
	o.see("This may be out of date. The node does not answer", "Nodes serving")
	o.follow("Groups")
	o.see("Could not load groups", "Try again")
	o.shoot("no-answer")
}

// testOpenNode is a newcomer's first look: one node, no tokens, and nothing in it.
func testOpenNode(o operator, s site) {
	node, err := launch.NewPico(s.Node(1).Binary, o.t.TempDir())
	check(o.t, err)
	check(o.t, node.Start(deadline(o.t)))
	defer node.Kill()
	o.url = "http://" + node.AdminAddr
	o.visit("")
	o.see("No token needed", "1 of 1", "Nothing to rank")
	o.miss("Sign out")
	o.shoot("empty-cluster")
	for _, page := range []string{"Groups", "Tokens", "Topics"} {
		o.follow(page)
		o.see("No " + strings.ToLower(page))
	}
	o.shoot("empty-topics")
	o.push("Create topic")
	o.fill("Name", "first")
	o.push("Create")
	o.see("Created first")
	o.push("Move partition 0")
	o.see("No other node is serving")
	o.follow("Records")
	o.see("This partition is empty")
}
