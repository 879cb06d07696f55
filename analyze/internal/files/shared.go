package files

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// sharedPointer tracks the shared file pointer of an opening (MPI 4.1, section 14.4.4). Independent accesses use it one
// after another, in an order that is known only as far as happens-before orders them. A collective call uses it once
// all members have made the call.
type sharedPointer struct {
	// at is the pointer's position in bytes of the view, or schema.UnknownOffset. placeDoubt is why it may be
	// elsewhere, or op.Checked.
	at         int64
	placeDoubt op.Verdict
	// waiting has, for each member, a collective call that not all members have made yet, followed by that member's
	// later calls.
	waiting []queue.Queue[*call]
	arrived int // how many members are waiting
	seeking int // calls under way that set the pointer

	// returned has the exit of each rank's last call that moved the pointer. It is reset whenever a call is ordered
	// after all of those.
	returned map[int64]order.Point
	// chain has the latest accesses that were each ordered after all earlier ones. cluster has the current concurrent
	// ones.
	chain   []*access
	cluster *cluster
}

// The chain keeps this many accesses. An older one is assumed to have come first, whether or not anything orders it.
const maxChain = 1024

func (p *sharedPointer) start(open *call) {
	p.waiting, p.returned = make([]queue.Queue[*call], open.File.Members), map[int64]order.Point{}
	if open.File.Appends {
		p.at = open.Result.After.Size
	}
}

// join processes a member's open. In append mode the pointer is known only if all members saw the same file size.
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

// add processes an access as it begins, or another call on the pointer as it ends.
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

// advance processes a member's waiting calls, up to its next collective one.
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

// isAfterAll reports whether a call is ordered after all calls that have moved the pointer.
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
		p.addToCluster(a)
	}
	p.returned[a.began.Rank] = exitOf(a)
	p.move(a)
}

// addToCluster puts an access in a cluster, along with the earlier accesses that it is not ordered after.
func (p *sharedPointer) addToCluster(a *access) {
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

// move places an access at the pointer, and advances the pointer past it.
func (p *sharedPointer) move(a *access) {
	if p.placeDoubt != op.Checked && a.Size > 0 {
		a.placeDoubt = p.placeDoubt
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

// noteEnd puts the pointer in doubt if an access failed or was a short read. Libraries differ in whether the pointer
// passes the end of the file, and a failed access may or may not have moved it. The accesses that have been placed
// since are then in doubt too.
func (p *sharedPointer) noteEnd(a *access) {
	result := a.Result
	isShort := !a.writes() && a.Size > 0 && result.HasAnswer && result.Answer < a.Size
	if result.Succeeded && !isShort && !a.buffer().Unknown {
		return
	}
	p.placeDoubt = op.UnknownOffset
	if a.cluster != nil {
		a.cluster.isBroken = true
	}
	for i := len(p.chain) - 1; i >= 0 && p.chain[i].start > a.start; i-- {
		p.chain[i].placeDoubt = op.UnknownOffset
	}
}

// takeCollective applies a seek or an ordered access, given each member's call in order of rank.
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
		p.placeDoubt = op.UnknownOffset
		for _, a := range p.chain {
			if !first.began.Knows(exitOf(a)) {
				a.placeDoubt = op.UnknownOffset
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
		p.at, p.placeDoubt = 0, op.Checked
	case first.Whence == schema.FromEnd && isCertain:
		p.at, p.placeDoubt = first.View.End(size), op.Checked
	case first.Whence == schema.FromEnd:
		p.at = schema.UnknownOffset
	}
	if first.Value != 0 {
		p.at = first.View.Advance(p.at, first.Value)
	}
}

// checkAnswer checks the position that the library reports for the shared pointer. With several members that needs a
// common clock, for only then has every call that could have moved the pointer been seen.
func (p *sharedPointer) checkAnswer(c *call) {
	f, unit := c.handle.file, c.View.Unit
	isKnown := p.at != schema.UnknownOffset && p.placeDoubt == op.Checked && f.inconclusive == op.Checked && unit > 0
	isSettled := isKnown && !p.hasWaiting()
	if !isSettled || !c.Result.HasAnswer || !p.isAfterAll(c) {
		return
	}
	cannotHaveMoved := len(p.waiting) == 1 || f.job.OneClock && p.seeking == 0
	if want := p.at / unit; c.Result.Answer != want && cannotHaveMoved {
		f.rules.WrongAnswer(c.Call, "the shared pointer", c.Result.Answer, want)
	}
}
