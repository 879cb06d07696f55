package reference

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The window of a generated program has words for atomics, a lock, a flag for each origin, and then data.
const (
	counters  = 3
	lockAt    = counters * word
	flagsAt   = lockAt + word
	dataStart = flagsAt + 6*word
)

// oneSided generates a program in phases, each of which ends with all accesses complete and visible. Within a phase,
// each access first claims its range, and is left out if that would make a race.
type oneSided struct {
	*generator
	w        *Window
	claims   []*claim
	previous [][]byte // each window's contents when the previous phase began
	current  [][]byte // the same for this phase
	// operators has each counter's operator in this phase, since MPI does not make a mix of operators atomic.
	operators    [counters]schema.Operator
	flag         int64
	followsFence bool
	lockAll      bool // an MPI passive-target phase in which every rank holds MPI_Win_lock_all
	// hasLongAccumulates is set if the program also adds to its data.
	hasLongAccumulates bool
}

// claim is a range of a target's window that was accessed in this phase.
type claim struct {
	target, start, end int
	writes, locked     bool
	adds               bool  // it is an accumulate, which may be concurrent with others
	rank               *Rank // the rank that is ordered after the access, once that is complete
	complete           bool
}

func newOneSided(g *generator) *oneSided {
	return &oneSided{generator: g, w: g.job.Window(oneOf(g, 128, 512, 2560))}
}

// begin gives the windows their first contents.
func (p *oneSided) begin() {
	if p.IntN(4) > 0 {
		for _, r := range p.job.ranks {
			r.Store(p.w, dataStart, p.data(p.w.parts[0].size-dataStart))
		}
	}
	p.job.Barrier()
}

// reserve claims a random range of a target's data for a rank, or returns nil if that would make a race.
func (p *oneSided) reserve(r *Rank, target int, writes, locked bool) *claim {
	room := p.w.parts[0].size - dataStart
	size := min(p.size(), room)
	c := &claim{target: target, start: dataStart + p.IntN(room-size+1), writes: writes, locked: locked, rank: r}
	if p.IntN(2) == 0 { // whole words that are used again and again
		c.start, size = dataStart+2*word*p.IntN(3), word*oneOf(p.generator, 1, 2)
	}
	c.end = c.start + size
	return p.claim(c)
}

// claim adds a claim and returns it, or returns nil if that would make a race.
func (p *oneSided) claim(c *claim) *claim {
	for _, other := range p.claims {
		overlaps := other.target == c.target && other.start < c.end && c.start < other.end
		isOrdered := other.complete && other.rank == c.rank || c.locked && other.locked
		areAdditions := c.adds && other.adds
		conflicts := overlaps && (c.writes || other.writes) && !areAdditions
		if conflicts && !isOrdered {
			return nil
		}
	}
	p.claims = append(p.claims, c)
	return c
}

// completed notes that r's accesses to a target, or to Any, are complete, and that next is now ordered after them.
func (p *oneSided) completed(r *Rank, target int, next *Rank) {
	for _, c := range p.claims {
		if c.rank == r && (target == Any || target == c.target) {
			c.complete, c.rank = true, next
		}
	}
}

func (p *oneSided) access(r *Rank, target int, locked bool) {
	if p.hasLongAccumulates && p.IntN(3) > 0 {
		p.accumulate(r, target)
		return
	}
	action := p.IntN(5)
	if action == 4 {
		p.atomic(r, target)
		return
	}
	c := p.reserve(r, target, action < 2, locked)
	if c != nil {
		p.transfer(r, c, action)
	}
}

// transfer makes a put to a claimed range for the actions 0 and 1, and otherwise a get.
func (p *oneSided) transfer(r *Rank, c *claim, action int) {
	target, stale := c.target, string(p.previous[c.target][c.start:c.end])
	switch action {
	case 0:
		p.mayFail(r.Put(p.w, target, c.start, p.data(c.end-c.start)), stale)
	case 1:
		p.mayFail(r.StartPut(p.w, target, c.start, r.Buffer(p.data(c.end-c.start))), stale)
	default:
		p.mayFail(r.Get(p.w, target, c.start, c.end-c.start), stale)
	}
}

// accumulate adds to one or more quarters of a target's data, so that accumulates often meet or lie side by side.
func (p *oneSided) accumulate(r *Rank, target int) {
	quarter, first := (p.w.parts[0].size-dataStart)/4/word*word, p.IntN(4)
	start, size := dataStart+first*quarter, (1+p.IntN(oneOf(p.generator, 1, 4-first)))*quarter
	if p.claim(&claim{target: target, start: start, end: start + size, writes: true, adds: true, rank: r}) == nil {
		return
	}
	operand, limit := make([]int64, size/word), oneOf(p.generator, 2, 1<<50)
	for i := range operand {
		operand[i] = p.Int64N(int64(limit))
	}
	r.Accumulate(p.w, target, start, Int64, Int64s(operand...))
}

func (p *oneSided) atomic(r *Rank, target int) {
	counter := p.IntN(counters)
	at := counter * word
	operator := p.operators[counter]
	value := p.Int64N(int64(oneOf(p.generator, 4, 1<<50))) + 1
	var op *Op
	switch action := p.IntN(5); {
	case action == 0:
		op = r.Fetch(p.w, target, at, schema.OperatorNoOp, 0)
	case operator == schema.OperatorCompareSwap:
		op = r.CompareSwap(p.w, target, at, p.Int64N(4), p.Int64N(4))
	case action < 3:
		op = r.Fetch(p.w, target, at, operator, value)
	default:
		op = r.Update(p.w, target, at, operator, value)
	}
	p.mayFail(op, string(p.previous[target][at:at+word]))
}

// store has a rank write to its own window. MPI's passive target must synchronise the window before and after.
func (p *oneSided) store(r *Rank) {
	c := p.reserve(r, r.number, true, false)
	if c == nil {
		return
	}
	c.complete = p.Kind != ActiveTarget
	store := func() { r.Store(p.w, c.start, p.data(c.end-c.start)) }
	switch {
	case p.lockAll:
		r.Sync(p.w)
		store()
		r.Sync(p.w)
	case p.Kind == PassiveTarget:
		r.LockExclusive(p.w, r.number)
		store()
		r.Unlock(p.w, r.number)
	default:
		store()
	}
}

func (p *oneSided) phase() {
	p.claims, p.previous, p.current = nil, p.current, nil
	for _, part := range p.w.parts {
		p.current = append(p.current, part.read())
	}
	if p.previous == nil {
		p.previous = p.current
	}
	for i := range p.operators {
		p.operators[i] = oneOf(p.generator, schema.OperatorSum, schema.OperatorSum, schema.OperatorBxor, schema.OperatorReplace, schema.OperatorCompareSwap)
	}
	steps := 1 + p.IntN(oneOf(p.generator, 4, 25))
	switch {
	case p.Kind != ActiveTarget:
		p.passivePhase(steps)
	case p.IntN(2) == 0:
		p.fencePhase(steps)
	default:
		p.postPhase(steps)
	}
}

func (p *oneSided) fencePhase(steps int) {
	// One fence may end an epoch and begin the next.
	if !p.followsFence || p.IntN(3) == 0 {
		p.job.Fence(p.w)
	}
	p.followsFence = true
	for range steps {
		if p.IntN(6) == 0 {
			p.store(p.rank())
		} else {
			p.access(p.rank(), p.rank().number, false)
		}
	}
	p.job.Fence(p.w)
}

func (p *oneSided) postPhase(steps int) {
	p.followsFence = false
	origins, targets := make([][]int, p.Ranks), make([][]int, p.Ranks)
	for _, r := range p.job.ranks {
		targets[r.number] = []int{(r.number + 1) % p.Ranks}
		if extra := p.rank().number; extra != targets[r.number][0] {
			targets[r.number] = append(targets[r.number], extra)
		}
		for _, target := range targets[r.number] {
			origins[target] = append(origins[target], r.number)
		}
	}
	for _, r := range p.job.ranks {
		p.store(r)
		p.claims = nil // the post orders the store before every access
		r.Post(p.w, origins[r.number]...)
	}
	for _, r := range p.job.ranks {
		r.StartEpoch(p.w, targets[r.number]...)
	}
	for range steps {
		r := p.rank()
		p.access(r, oneOf(p.generator, targets[r.number]...), false)
	}
	for _, number := range p.Perm(p.Ranks) {
		p.job.ranks[number].Complete(p.w)
	}
	for _, r := range p.job.ranks {
		r.WaitEpoch(p.w)
	}
}

// passivePhase serves MPI's passive target, SHMEM and UCP. Ranks may reach its barrier while others still access them.
func (p *oneSided) passivePhase(steps int) {
	p.lockAll = p.Kind == PassiveTarget && p.IntN(3) > 0
	running := slices.Clone(p.job.ranks)
	p.ifLockAll(func(r *Rank) { r.Lock(p.w, Any) })
	arrive := func(r *Rank) {
		if p.lockAll {
			r.Flush(p.w, Any)
		}
		if p.Kind != UCP {
			r.EnterBarrier()
		}
	}
	for range steps {
		r, partner := running[p.IntN(len(running))], running[p.IntN(len(running))]
		target := p.otherThan(r).number
		switch action := p.IntN(12); {
		case action == 0 && len(running) > 1:
			arrive(r)
			running = slices.DeleteFunc(running, func(other *Rank) bool { return other == r })
		case action == 1:
			p.store(r)
		case action < 4 && partner != r:
			p.notify(r, partner)
		case p.Kind == PassiveTarget && !p.lockAll, p.Kind == SHMEM && action == 4:
			p.underLock(r, target)
		case action == 5:
			p.rewrite(r, target)
		default:
			p.access(r, target, false)
			if p.IntN(3) == 0 {
				r.Flush(p.w, target)
				p.completed(r, target, r)
			}
		}
	}
	for _, r := range running {
		arrive(r)
	}
	p.job.Barrier()
	p.ifLockAll(func(r *Rank) {
		r.Sync(p.w)
		r.Unlock(p.w, Any)
	})
	if p.Kind == PassiveTarget && !p.lockAll {
		for _, r := range p.job.ranks {
			r.Lock(p.w, r.number)
			r.Unlock(p.w, r.number)
		}
	}
}

// rewrite gets and puts one range in any order, flushing each access, as Global Arrays does. A late snapshot may then
// show what the origin wrote after a get, and the checker must not blame that get.
func (p *oneSided) rewrite(r *Rank, target int) {
	c := p.reserve(r, target, true, false)
	if c == nil {
		return
	}
	for range 2 + p.IntN(3) {
		p.transfer(r, c, p.IntN(4))
		r.Flush(p.w, target)
	}
	p.completed(r, target, r)
}

func (p *oneSided) ifLockAll(do func(*Rank)) {
	for _, r := range p.job.ranks {
		if p.lockAll {
			do(r)
		}
	}
}

func (p *oneSided) underLock(r *Rank, target int) {
	exclusive := p.Kind == SHMEM || p.IntN(2) == 0
	switch {
	case p.Kind == SHMEM:
		r.SetLock(p.w, lockAt)
	case exclusive:
		r.LockExclusive(p.w, target)
	default:
		r.Lock(p.w, target)
	}
	first := len(p.claims)
	for range 1 + p.IntN(2) {
		p.access(r, target, exclusive && len(p.claims) == first)
	}
	if p.Kind == SHMEM {
		r.ClearLock(p.w, lockAt)
	} else {
		r.Unlock(p.w, target)
	}
	p.completed(r, target, r)
}

// notify orders one rank after another: by a message, or in SHMEM by a flag that follows a quiet, a fence or its own data.
func (p *oneSided) notify(from, to *Rank) {
	if p.Kind != SHMEM {
		if p.lockAll || p.Kind == UCP {
			from.Flush(p.w, Any)
		}
		from.Send(to.number, 1, from.Buffer(p.data(p.size()%64+1)))
		p.mayFail(to.Recv(from.number, 1, to.Room(64)), p.data(64))
		p.completed(from, Any, to)
		return
	}
	// The flush or the fence keeps the flag's previous value from arriving after this one.
	at := flagsAt + word*from.number
	p.flag++
	switch p.IntN(3) {
	case 0:
		from.Flush(p.w, Any)
		from.Update(p.w, to.number, at, schema.OperatorReplace, p.flag)
		p.completed(from, Any, to)
	case 1:
		from.Fence()
		from.Update(p.w, to.number, at, schema.OperatorReplace, p.flag)
		p.completed(from, to.number, to)
	default:
		c := p.reserve(from, to.number, true, false)
		if c == nil {
			return
		}
		from.Fence()
		p.mayFail(from.PutSignal(p.w, to.number, c.start, p.data(c.end-c.start), at, p.flag), string(p.previous[to.number][c.start:c.end]))
		c.complete, c.rank = true, to
	}
	to.WaitUntil(p.w, at, p.flag)
	to.resume()
}
