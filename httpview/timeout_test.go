package httpview

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestALazyTimeoutEndsAsAPlainOneDoes(t *testing.T) {
	type key struct{}
	for name, tc := range map[string]struct {
		end  func(release, cancelParent func())
		want error
	}{
		"by time":       {func(_, _ func()) { time.Sleep(time.Second + 1) }, context.DeadlineExceeded},
		"by release":    {func(release, _ func()) { release() }, context.Canceled},
		"by its parent": {func(_, cancelParent func()) { cancelParent() }, context.Canceled},
	} {
		for _, lookedBefore := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				parent, cancelParent := context.WithCancel(context.WithValue(t.Context(), key{}, name))
				defer cancelParent()
				ctx, release := withLazyTimeout(parent, time.Second)
				defer release()
				if lookedBefore && ctx.Err() != nil {
					t.Fatalf("%s: it began with %v", name, ctx.Err())
				}
				tc.end(release, cancelParent)
				child, cancelChild := context.WithCancel(ctx)
				defer cancelChild()
				<-child.Done()
				if !errors.Is(ctx.Err(), tc.want) || !errors.Is(context.Cause(ctx), tc.want) || child.Value(key{}) != name {
					t.Errorf("%s: got %v for the cause %v, and the value %v", name, ctx.Err(), context.Cause(ctx), child.Value(key{}))
				}
			})
		}
	}
}
