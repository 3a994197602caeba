package simulation

// checkOffsetFetches checks that each gives the last offset committed before it, or one whose commit may have come later.
func (c *checker) checkOffsetFetches() {
	for _, f := range c.fetches {
		var given *offsetCommit
		floor := int64(noOffset)
		for _, commit := range c.commits {
			if commit.position != f.position {
				continue
			}
			if commit.value == f.value {
				given = commit
			}
			if commit.isAcked() && commit.decision().acked < f.begun {
				floor = max(floor, commit.value)
			}
		}
		switch {
		case f.value != noOffset && (given == nil || given.isRefused() || !c.takesEffect(given.txn) || given.decision().begun > f.ended):
			c.fail("aborted read: %v gave the offset %d, which had not been committed", f.position, f.value)
		case f.value < floor && (given == nil || given.txn != nil || !given.doubted):
			c.fail("lost: %v gave the offset %d after %d was committed", f.position, f.value, floor)
		}
	}
}

// decision is the request that makes the offset visible.
func (o *offsetCommit) decision() attempt {
	if o.txn != nil {
		return o.txn.attempt
	}
	return o.attempt
}

// checkGenerations checks that a generation has one assignment, and fences those before it.
func (c *checker) checkGenerations() {
	plans := map[int32]string{}
	for _, a := range c.assignments {
		if plan, seen := plans[a.generation]; seen && plan != a.plan {
			c.fail("two assignments in generation %d: %s and %s", a.generation, plan, a.plan)
		}
		plans[a.generation] = a.plan
		for _, commit := range c.commits {
			if commit.txn == nil && commit.isAcked() && commit.begun > a.ended && commit.generation < a.generation {
				c.fail("not fenced: generation %d committed to %v after generation %d began", commit.generation, commit.position, a.generation)
			}
		}
	}
}
