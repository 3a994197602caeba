package simulation

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	usualDelay = 3 * time.Millisecond
	// longestDelay is over nodeTimeout, so that a message can outlive its sender's session.
	longestDelay = 3 * time.Second
	// callTimeout is how long a back end's driver waits for an answer.
	callTimeout = 2 * time.Second
)

var errInjected = errors.New("injected fault")

// weather is the state of a link.
type weather int32

const (
	fine     weather = iota
	flaky            // Some messages are lost or late.
	slow             // All are somewhat late.
	refusing         // All are lost, and the sender is told.
	silent           // All are lost or late, and nobody is told.
)

func (w weather) String() string {
	return [...]string{"fine", "flaky", "slow", "refusing", "silent"}[w]
}

// link is a node's way to the database, the bucket or its clients.
type link struct {
	world   *world
	name    string
	dice    *dice
	weather atomic.Int32
}

func (w *world) newLink(name string) *link {
	return &link{world: w, name: name, dice: newDice(w.seed, name)}
}

// trip is what happens to one message.
type trip struct {
	delay time.Duration
	lost  bool
	// breaks tells the caller of a failure at once, whether or not the message arrives.
	breaks bool
}

func (l *link) nextTrip() trip {
	d, now := l.dice, weather(l.weather.Load())
	switch {
	case l.world.calm.Load():
	case now == flaky && d.percent(15):
		late := d.upTo(pick(d, 50*time.Millisecond, longestDelay))
		return pick(d, trip{lost: true, breaks: true}, trip{delay: late, breaks: true}, trip{delay: late})
	case now == slow:
		return trip{delay: d.upTo(200 * time.Millisecond)}
	case now == refusing:
		return trip{lost: true, breaks: true}
	case now == silent:
		return trip{delay: callTimeout + d.upTo(longestDelay-callTimeout), lost: d.percent(70)}
	}
	return trip{delay: d.upTo(usualDelay)}
}

// call runs op at the far end of l. Once it is sent, op runs whatever becomes of its caller.
func call[T any](ctx context.Context, p *process, l *link, op func() (T, error)) (result T, err error) {
	if err := p.proceed(ctx); err != nil {
		return result, err
	}
	type reply struct {
		value T
		err   error
	}
	w, there, replies := l.world, l.nextTrip(), make(chan reply, 2)
	w.background.Go(func() {
		if there.breaks {
			replies <- reply{err: errInjected}
		}
		if there.lost || !sleep(w.life, there.delay) {
			return
		}
		value, err := op()
		back := l.nextTrip()
		if there.breaks || back.breaks {
			w.history.count(landedUnseen)
			replies <- reply{err: errInjected}
		} else if !back.lost && sleep(w.life, back.delay) {
			replies <- reply{value, err}
		}
	})
	got := reply{err: errInjected}
	select {
	case got = <-replies:
	case <-time.After(callTimeout):
	case <-ctx.Done():
	case <-p.life.Done():
	}
	if err := p.proceed(ctx); err != nil {
		return result, err
	}
	return got.value, got.err
}

// change is call for an op that writes, at which a tripwire may go off.
func change(ctx context.Context, p *process, l *link, op func() error) error {
	p.step()
	defer p.step()
	_, err := call(ctx, p, l, func() (struct{}, error) { return struct{}{}, op() })
	return err
}
