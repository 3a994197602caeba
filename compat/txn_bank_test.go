package compat

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	bankTellers    = 4
	bankAccounts   = 20
	bankPartitions = 6
	ordersPerWave  = 40

	ordersTopic, ledgerTopic, tellersGroup = "orders", "ledger", "tellers"
)

// bank moves money between accounts. Tellers, half on each protocol, share the
// orders as a group. In one transaction a teller writes an order's debit and
// credit to the ledger, and commits the order's offset.
type bank struct {
	seeds   []string
	clerk   *kgo.Client
	orders  int
	kill    [bankTellers]atomic.Pointer[context.CancelFunc]
	dismiss func()

	mu      sync.Mutex
	audited []*kgo.Record // What a reader of committed records has seen as they came.
	trouble error         // The last that ended a teller, other than a kill.
}

// entriesFor returns an order's debit and credit.
func entriesFor(order int) []*kgo.Record {
	rng := rand.New(rand.NewPCG(uint64(order), 0))
	entry := func(amount int) *kgo.Record {
		return &kgo.Record{Topic: ledgerTopic, Key: fmt.Append(nil, rng.IntN(bankAccounts)), Value: fmt.Append(nil, order, amount)}
	}
	amount := 1 + rng.IntN(1000)
	return []*kgo.Record{entry(-amount), entry(amount)}
}

func openBank(t *testing.T, seeds ...string) *bank {
	t.Helper()
	b := &bank{seeds: seeds}
	b.clerk = newClient(t, seeds[0], b.options(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))...)
	for _, topic := range []string{ordersTopic, ledgerTopic} {
		_, err := kadm.NewClient(b.clerk).CreateTopic(deadline(t), bankPartitions, -1, nil, topic)
		check(t, err)
	}
	auditor := newClient(t, seeds[0], b.options(kgo.ConsumeTopics(ledgerTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	ctx, cancel := context.WithCancel(t.Context())
	var staff sync.WaitGroup
	b.dismiss = func() {
		cancel()
		staff.Wait()
	}
	t.Cleanup(func() {
		if b.dismiss(); t.Failed() {
			t.Logf("%d entries for %d orders; the last trouble of a teller: %v", len(b.audited), b.orders, b.trouble)
		}
	})
	staff.Go(func() {
		for ctx.Err() == nil {
			seen := auditor.PollFetches(ctx).Records()
			b.mu.Lock()
			b.audited = append(b.audited, seen...)
			b.mu.Unlock()
		}
	})
	for teller := range bankTellers {
		staff.Go(func() { b.employ(ctx, teller) })
	}
	return b
}

func (b *bank) options(opts ...kgo.Opt) []kgo.Opt {
	return impatient(append(opts, kgo.SeedBrokers(b.seeds...), kgo.FetchMaxWait(200*time.Millisecond), kgo.ProducerLinger(0))...)
}

// employ replaces a teller whenever it is killed or fails, as a supervisor would.
func (b *bank) employ(ctx context.Context, teller int) {
	for ctx.Err() == nil {
		life, kill := context.WithCancel(ctx)
		b.kill[teller].Store(&kill)
		if err := b.serve(life, kill, teller); !errors.Is(err, context.Canceled) {
			b.mu.Lock()
			b.trouble = err
			b.mu.Unlock()
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// dialWhile makes connections that are cut when life ends, so that a client can say no goodbye.
func dialWhile(life context.Context) kgo.Opt {
	return kgo.Dialer(func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(life, network, addr)
		if err == nil {
			context.AfterFunc(life, func() { _ = conn.Close() })
		}
		return conn, err
	})
}

func (b *bank) serve(life context.Context, kill func(), teller int) error {
	defer kill()
	name := fmt.Sprint("teller-", teller)
	session, err := kgo.NewGroupTransactSession(b.options(
		dialWhile(life), kgo.WithContext(life), kgo.MaxVersions(txnProtocols[teller%2].versions), kgo.TransactionalID(name),
		kgo.ConsumerGroup(tellersGroup), kgo.InstanceID(name), kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(200*time.Millisecond),
		kgo.ConsumeTopics(ordersTopic),
	)...)
	if err != nil {
		return err
	}
	defer session.Close()
	defer kill()
	// This aborts what the last teller left open, which holds up the group's offsets.
	_, _, err = session.Client().ProducerID(life)
	for err == nil {
		if orders := session.PollRecords(life, 1).Records(); len(orders) > 0 {
			err = transfer(life, session, orders[0])
		} else {
			err = life.Err()
		}
	}
	return err
}

// transfer sometimes aborts half-way. The session then goes back to the order.
func transfer(ctx context.Context, session *kgo.GroupTransactSession, order *kgo.Record) error {
	number, err := strconv.Atoi(string(order.Value))
	if err = errors.Join(err, session.Begin()); err != nil {
		return err
	}
	entries, commit := entriesFor(number), rand.IntN(8) > 0
	if !commit {
		entries = entries[:1]
	}
	for _, entry := range entries {
		// Not ProduceSync, which outlasts ctx to learn the fate of a batch that was sent.
		stored := make(chan error, 1)
		session.Produce(ctx, entry, func(_ *kgo.Record, err error) { stored <- err })
		select {
		case err = <-stored:
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
	_, err = session.End(ctx, kgo.TransactionEndTry(commit))
	return err
}

func (b *bank) entries() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.audited)
}

// getBusy hands in a wave of orders, and returns while the tellers are at work on it.
func (b *bank) getBusy(t *testing.T) {
	t.Helper()
	begun, wave := 2*b.orders+ordersPerWave/4, make([]*kgo.Record, ordersPerWave)
	for i := range wave {
		wave[i] = &kgo.Record{Topic: ordersTopic, Value: fmt.Append(nil, b.orders)}
		b.orders++
	}
	check(t, b.clerk.ProduceSync(deadline(t), wave...).FirstErr())
	pollEvery(t, time.Millisecond, "the tellers are at work", func() bool { return b.entries() >= begun })
}

func (b *bank) killTeller(teller int) {
	if kill := b.kill[teller%bankTellers].Load(); kill != nil {
		(*kill)()
	}
}

func (b *bank) awaitOrders(t *testing.T) {
	t.Helper()
	eventually(t, "every order is in the ledger", func() bool { return b.entries() >= 2*b.orders })
}

// audit checks that the accounts keep their total and that each order was carried
// out once, both as the ledger was read at the time and as it reads now.
func (b *bank) audit(t *testing.T) {
	t.Helper()
	admin := kadm.NewClient(b.clerk)
	b.awaitOrders(t)
	eventually(t, "every order's offset is committed", func() bool { return committed(t, admin, tellersGroup) == b.orders })
	stable := awaitUnstable(t, admin, ledgerTopic, 0)
	b.dismiss()

	var want []*kgo.Record
	for order := range b.orders {
		want = append(want, entriesFor(order)...)
	}
	for _, ledger := range [][]*kgo.Record{b.audited, readStable(t, b.seeds[0], ledgerTopic, stable)} {
		total := 0
		for _, entry := range ledger {
			var order, amount int
			_, err := fmt.Sscan(string(entry.Value), &order, &amount)
			check(t, err)
			total += amount
		}
		expectEqual(t, "the change in the total of all accounts", total, 0)
		expectSameLines(t, describeEach(ledger, content), describeEach(want, content))
	}
}

func TestTxnTransfersKeepTheirTotalThroughKills(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--group-initial-rebalance-delay-ms=0")
	b := openBank(t, n.KafkaAddr)
	for round := range 4 {
		b.getBusy(t)
		b.killTeller(round)
		b.getBusy(t)
		n.crash(t)
		if round%2 == 0 {
			b.killTeller(round + round/2 + 1)
		}
		n.start(t)
	}
	b.audit(t)
}
