package synthetic

import "github.com/verbatim-hpc/verbatim/schema"

// The ranks of PassiveTarget.
const origin, target = 0, 1

// A step of PassiveTarget has at most so many accesses, and fewer than so many events.
const mostAccesses, eventsPerStep = 4, 16

// PassiveTarget returns a program of two ranks that is drawn from a seed, in the manner of Global Arrays. In each step
// the target stores to its word, and then, between two barriers, the origin gets and puts that word in any order. The
// target takes each snapshot of its window with the given chance in percent, as the recorder does when they cost too much.
func PassiveTarget(seed int64, snapshotPercent uint64) func(*Rank) {
	return func(r *Rank) {
		if r.step == 0 {
			r.createWindow()
			lock := r.call("MPI_Win_lock_all", 12)
			lock.Object, lock.Peer = window, schema.Any
		}
		plan := passiveStep{seed: seed, step: r.step, snapshotPercent: snapshotPercent}
		r.seq = (r.step + 1) * eventsPerStep
		if r.number == origin {
			plan.access(r)
		} else {
			plan.expose(r)
		}
	}
}

// passiveStep is what both ranks draw alike.
type passiveStep struct {
	seed, step      int64
	snapshotPercent uint64
}

// The things that are drawn, so that each has numbers of its own.
const (
	drawCount = iota * 100
	drawKind
	drawValue
	drawSnapshot
	drawMoment
)

func (p passiveStep) draw(what int64) uint64 { return noise(p.seed, p.step, what) }

func (p passiveStep) accesses() int64 { return 1 + int64(p.draw(drawCount)%mostAccesses) }

func (p passiveStep) isPut(access int64) bool { return p.draw(drawKind+access)%2 == 0 }

// valueAfter returns what the word holds after so many accesses.
func (p passiveStep) valueAfter(accesses int64) uint64 {
	for accesses > 0 && !p.isPut(accesses-1) {
		accesses--
	}
	return p.draw(drawValue + accesses)
}

func (p passiveStep) access(r *Rank) {
	r.barrier()
	for i := range p.accesses() {
		name, site := "MPI_Get", int64(13)
		if p.isPut(i) {
			name, site = "MPI_Put", 11
		}
		e := r.call(name, site)
		request := e.Seq
		e.Object, e.Peer, e.Target = window, target, schema.Buffer{Count: 1, Type: double}
		if p.isPut(i) {
			e.Send = buffer(0)
			data := r.observe(request, schema.SideSend, given, p.valueAfter(i+1))
			r.keep(data[:])
		} else {
			e.Recv = buffer(1)
			r.observe(request, schema.SideRecv, given, 0)
		}
		flush := r.call("MPI_Win_flush", 14)
		flush.Object, flush.Peer = window, target
		if !p.isPut(i) {
			data := r.observe(request, schema.SideRecv, left, p.valueAfter(i))
			r.keep(data[:])
		}
		r.complete(request)
	}
	r.barrier()
}

func (p passiveStep) expose(r *Rank) {
	// The origin is anywhere in its accesses when the target leaves the first barrier and enters the second.
	moment := func(which int64) int64 { return int64(p.draw(drawMoment+which) % uint64(p.accesses()+1)) }
	moments := [...]int64{0, min(moment(0), moment(1)), max(moment(0), moment(1)), p.accesses()}
	for i, accesses := range moments {
		marks := schema.MarkAtExit
		if i%2 == 0 {
			r.barrier()
			marks = 0
		}
		if p.draw(drawSnapshot+int64(i))%100 < p.snapshotPercent {
			r.snapshotWindow(marks, p.valueAfter(accesses))
		}
	}
}

func (r *Rank) barrier() {
	e := r.call("MPI_Barrier", 15)
	e.Object = world
	r.complete(e.Seq)
}
