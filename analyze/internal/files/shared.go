package files

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// sharedPointer follows the pointer that the members of an opening share (MPI 4.1, section 14.4.4). Independent accesses
// take it in some order, which is known only as far as they are ordered. A collective call takes it once all have come.
type sharedPointer struct {
	// at is in bytes of the view, or schema.UnknownOffset. guess is why it may be elsewhere, or op.Checked.
	at    int64
	guess op.Verdict
	// waiting has each member's collective call that not all have made, and its calls behind that.
	waiting []queue.Queue[*call]
	arrived int
	seeking int // calls under way

	// returned has, for the ranks that have moved it since it was last known to have one user, their last such call's exit.
	returned map[int64]order.Point
	// chain has the latest accesses, each of which came after all before it. cluster has those that did not.
	chain   []*access
	cluster *cluster
}

// An access further back than this came long before, whether or not anything orders it.
const maxChain = 1024

func (p *sharedPointer) start(open *call) {
	p.waiting, p.returned = make([]queue.Queue[*call], open.File.Members), map[int64]order.Point{}
	if open.File.Appends {
		p.at = open.Result.After.Size
	}
}

// join takes a member's open. All must have seen the same end to append to.
func (p *sharedPointer) join(open *call) {
	before, after := open.Result.Before, open.Result.After
	isAtEnd := before.Known && max(before.Size, 0) == p.at && after.Size == p.at
	if open.File.Appends && !isAtEnd {
		p.at = schema.UnknownOffset
	}
}

func (p *sharedPointer) hasWaiting() bool { return p.arrived > 0 }

func isCollective(c *call) bool {
	return c.Pointer == op.OrderedPointer || c.Action == op.SetSharedPointer
}

// add takes an access as it begins, or another call as it ends.
func (p *sharedPointer) add(c *call) {
	if c.handle.Rank >= int64(len(p.waiting)) {
		return
	}
	own := &p.waiting[c.handle.Rank]
	own.Push(c)
	if own.Len() > 1 {
		return
	}
	p.advance(own)
	for p.arrived == len(p.waiting) {
		calls := make([]*call, len(p.waiting))
		for i := range p.waiting {
			calls[i] = p.waiting[i].Pop()
		}
		p.arrived = 0
		p.takeCollective(calls)
		for i := range p.waiting {
			p.advance(&p.waiting[i])
		}
	}
}

// advance takes a member's calls up to its next collective one.
func (p *sharedPointer) advance(own *queue.Queue[*call]) {
	for own.Len() > 0 && !isCollective(own.Front()) {
		c := own.Pop()
		if c.access != nil {
			p.takeIndependent(c.access)
		} else {
			p.checkAnswer(c)
		}
	}
	if own.Len() > 0 {
		p.arrived++
	}
}

// isAfterAll reports whether a call is known to come after all that have moved the pointer.
func (p *sharedPointer) isAfterAll(c *call) bool {
	for _, exit := range p.returned {
		if !c.began.Knows(exit) {
			return false
		}
	}
	return true
}

func exitOf(a *access) order.Point {
	return order.Point{Rank: a.began.Rank, Position: a.began.Position + 1}
}

func (p *sharedPointer) takeIndependent(a *access) {
	if a.Size == 0 {
		p.move(a)
		return
	}
	if p.isAfterAll(a.call) {
		p.returned, p.cluster = map[int64]order.Point{}, nil
		p.chain = append(p.chain[max(len(p.chain)-maxChain, 0):], a)
	} else {
		p.entangle(a)
	}
	p.returned[a.began.Rank] = exitOf(a)
	p.move(a)
}

// entangle puts an access in a cluster with those that it may have come before.
func (p *sharedPointer) entangle(a *access) {
	first := len(p.chain)
	for first > 0 && !a.began.Knows(exitOf(p.chain[first-1])) {
		first--
	}
	if p.cluster == nil || p.cluster.isJudged {
		p.cluster = &cluster{isBroken: p.cluster != nil}
	}
	for _, member := range append(p.chain[first:], a) {
		p.cluster.add(member)
	}
	p.chain = p.chain[:first]
}

// move places an access at the pointer, and moves that past it.
func (p *sharedPointer) move(a *access) {
	if p.guess != op.Checked && a.Size > 0 {
		a.guess = p.guess
	}
	start := p.at
	if start != schema.UnknownOffset {
		p.at += a.Size
	}
	a.handle.file.place(a, start)
	if a.op != nil {
		p.noteEnd(a)
	}
}

// noteEnd takes an access that has ended. Libraries differ in whether the pointer passes the end of the file, and one
// that failed may or may not have moved it. So the accesses that have been placed since are in doubt too.
func (p *sharedPointer) noteEnd(a *access) {
	result := a.Result
	isShort := !a.writes() && a.Size > 0 && result.HasAnswer && result.Answer < a.Size
	if result.Succeeded && !isShort && !a.buffer().Unknown {
		return
	}
	p.guess = op.UnknownOffset
	if a.cluster != nil {
		a.cluster.isBroken = true
	}
	for i := len(p.chain) - 1; i >= 0 && p.chain[i].start > a.start; i-- {
		p.chain[i].guess = op.UnknownOffset
	}
}

func (p *sharedPointer) takeCollective(calls []*call) {
	first := calls[0]
	isOrdered, isSame := p.isAfterAll(first), true
	for _, c := range calls {
		isSame = isSame && c.Action == first.Action && c.Value == first.Value && c.Whence == first.Whence
	}
	if first.access == nil {
		p.seek(calls)
	}
	if !isOrdered || !isSame {
		p.guess = op.UnknownOffset
		for _, a := range p.chain {
			if !first.began.Knows(exitOf(a)) {
				a.guess = op.UnknownOffset
			}
		}
		if p.cluster != nil {
			p.cluster.isBroken = true
		}
	}
	p.returned, p.chain, p.cluster = map[int64]order.Point{}, nil, nil
	for _, c := range calls {
		if c.access != nil {
			p.move(c.access)
		}
	}
}

func (p *sharedPointer) seek(calls []*call) {
	first := calls[0]
	size := first.Result.After.Size
	isCertain := size >= first.handle.file.writtenTo
	for _, c := range calls {
		if c.Result == nil || !c.Result.Succeeded {
			p.at = schema.UnknownOffset
			return
		}
		isCertain = isCertain && c.Result.Before.Known && c.Result.Before.Size == size && c.Result.After.Size == size
	}
	switch {
	case first.Whence == schema.FromStart:
		p.at, p.guess = 0, op.Checked
	case first.Whence == schema.FromEnd && isCertain:
		p.at, p.guess = first.View.End(size), op.Checked
	case first.Whence == schema.FromEnd:
		p.at = schema.UnknownOffset
	}
	if first.Value != 0 {
		p.at = first.View.Advance(p.at, first.Value)
	}
}

// checkAnswer judges where the library says that the pointer is. With one clock, every call that could have moved it by
// then has begun.
func (p *sharedPointer) checkAnswer(c *call) {
	f, unit := c.handle.file, c.View.Unit
	isKnown := p.at != schema.UnknownOffset && p.guess == op.Checked && f.blind == op.Checked && unit > 0
	isSettled := isKnown && !p.hasWaiting()
	if !isSettled || !c.Result.HasAnswer || !p.isAfterAll(c) {
		return
	}
	cannotHaveMoved := len(p.waiting) == 1 || f.job.OneClock && p.seeking == 0
	if want := p.at / unit; c.Result.Answer != want && cannotHaveMoved {
		f.rules.WrongAnswer(c.Call, "the shared pointer", c.Result.Answer, want)
	}
}
