package script

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { lowerings[schema.LayerUCP] = (*rank).lowerUCP }

// Worker names a UCP worker of any rank.
type Worker struct {
	Rank   int
	Handle int64
}

// peers is what the manifests say about who reaches whom.
type peers struct {
	byIdentity map[int64]Worker
	bySocket   map[Worker]Worker // the worker at the other end of each endpoint that has a socket
	made       map[Worker]*Link
}

// network is a rank's state in UCP.
type network struct {
	mappings  []*Exposure
	endpoints []*Object
	flushes   map[*Op][]*batch // what each flush that is under way covers
	handovers int64
}

func (p *pass) readPeers() {
	p.peers = &peers{byIdentity: map[int64]Worker{}, bySocket: map[Worker]Worker{}, made: map[Worker]*Link{}}
	ends, wanted := map[string]Worker{}, map[Worker]string{}
	for rank, process := range p.Processes {
		for _, line := range process.UCP {
			var handle, worker, identity int64
			var local, remote string
			if _, err := fmt.Sscanf(line, "worker %d %d", &handle, &identity); err == nil {
				p.peers.byIdentity[identity], p.peers.made[Worker{rank, handle}] = Worker{rank, handle}, &Link{}
			} else if _, err := fmt.Sscanf(line, "socket %d %d %s %s", &handle, &worker, &local, &remote); err == nil {
				ends[local+" "+remote], wanted[Worker{rank, handle}] = Worker{rank, worker}, remote+" "+local
			}
		}
	}
	for endpoint, other := range wanted {
		if worker, found := ends[other]; found {
			p.peers.bySocket[endpoint] = worker
		}
	}
}

// The calls that stand for a wait, for a probe that takes its message, and for an order that the job kept without UCP.
var (
	Finish   = schema.Lookup("ucp_request_check_status")
	Claim    = &schema.Operation{Name: "claim", Layer: schema.LayerUCP, Kind: schema.KindClaim}
	HandOver = &schema.Operation{Name: "hand_over", Layer: schema.LayerUCP, Kind: schema.KindProgress}
	TakeOver = &schema.Operation{Name: "take_over", Layer: schema.LayerUCP, Kind: schema.KindProgress}
)

func (r *rank) lowerUCP(op *Op) error {
	c := r.call
	if r.peers == nil {
		r.readPeers()
	}
	err := r.lowerUCPCall(op)
	if err == nil {
		r.emit(op)
		r.storeAfterCreation(op)
	} else if !errors.Is(err, errOmitted) {
		return err
	}
	// Whichever call saw an operation end, a replay makes progress here until it has.
	for _, completion := range c.Completions {
		if request := r.request(completion.Request); request != nil && request.run != nil && request.run.Operation.Layer == schema.LayerUCP {
			r.finishRequest(request.run, completion)
		}
	}
	return errOmitted
}

func (r *rank) lowerUCPCall(op *Op) error {
	c := r.call
	op.Peer, op.Source = schema.NoPeer, schema.NoPeer
	switch kind := c.Operation.Kind; {
	case kind == schema.KindInit:
		r.Features |= op.Args.First(schema.RoleOptions)
		return r.started()
	case c.Polls > 0 || c.Result != 0 && kind != schema.KindMessage || !c.returned:
		return errOmitted
	case kind == schema.KindOpen:
		return r.openInUCP(op)
	case kind == schema.KindAttach:
		return r.mapMemory(op)
	case kind == schema.KindDetach:
		return r.unmapMemory(op)
	case kind == schema.KindMessage:
		return r.messageInUCP(op)
	case kind == schema.KindAccess:
		return r.accessInUCP(op)
	case kind == schema.KindSync:
		return r.flush(op)
	case kind == schema.KindShare:
		r.note("loads and stores through a peer's pointer are left out")
	case kind == schema.KindProbe && op.Args.First(schema.RoleOptions) != 0 && len(c.Completions) > 0:
		return r.claimInUCP(op)
	case kind == schema.KindProbe:
		r.note("probes that take no message are left out")
	}
	return errOmitted
}

func (r *rank) claimInUCP(op *Op) error {
	if op.On = r.object(op, r.call.Object, ClassWorker); op.On == nil {
		return unknown("a worker")
	}
	op.Operation, op.SourceTag = Claim, r.call.Completions[0].Tag
	op.Meetings = []Meeting{{r.channelTo(op.On.Peer, op.SourceTag, false), Receives}}
	r.requests[op.Seq] = op.make(ClassMessage)
	return nil
}

func (r *rank) finishRequest(run *Op, completion schema.Completion) {
	if r.surveying && run.Is(schema.KindMessage) && run.Recv != nil {
		completion.Source = completion.Bytes // UCP has no source
		r.keepOutcome(completion)
	}
	wait := r.newOp(Finish)
	if completion.Outcome == schema.OutcomeAbandoned {
		// It goes on unseen, so its buffers stay pinned.
		wait.Operation = schema.Lookup("ucp_request_free")
		wait.free(run.Request)
		delete(r.requests, run.Seq)
	} else {
		r.end(wait, run.Seq)
	}
	r.emit(wait)
	for _, pending := range r.flushes[run] {
		if wait.Operation == Finish {
			r.completeRemotely(run, pending)
		}
	}
	delete(r.flushes, run)
}

func (r *rank) openInUCP(op *Op) error {
	c := r.call
	switch c.Operation.Variant {
	case schema.VariantWorker:
		self := Worker{r.index, c.Handle}
		if r.peers.made[self] == nil {
			return unknown("a worker")
		}
		r.objects[c.Handle], r.peers.made[self].Op = op.make(ClassWorker), op
		op.Made.Peer = self
		return nil
	case schema.VariantEndpoint:
		if definition := c.definition(schema.DefineEndpoint); definition != nil {
			r.defineEndpoint(definition)
		}
	case schema.VariantHandler:
		op.On, op.Tag = r.object(op, c.Object, ClassWorker), c.Tag&0xffff
		if op.On != nil {
			op.On.Made.Op.Needs = append(op.On.Made.Op.Needs, &Link{op})
			return nil
		}
	}
	return errOmitted
}

// defineEndpoint connects by the peer's address, however the job did.
func (r *rank) defineEndpoint(definition *schema.Event) {
	op := r.newOp(schema.Lookup("ucp_ep_create"))
	if op.On = r.object(op, definition.Object, ClassWorker); op.On == nil {
		return
	}
	peer, known := r.peers.byIdentity[definition.Arg(schema.RoleIdentity)]
	if definition.Arg(schema.RoleIdentity) == 0 {
		peer, known = r.peers.bySocket[Worker{r.index, definition.Handle}]
	}
	if known && r.peers.made[peer] != nil {
		endpoint := op.make(ClassEndpoint)
		endpoint.Worker, endpoint.Peer, endpoint.pending = op.On, peer, newBatch(nil)
		op.Owner, op.Needs = peer.Rank, append(op.Needs, r.peers.made[peer])
		r.objects[definition.Handle], r.endpoints = endpoint, append(r.endpoints, endpoint)
		r.emit(op)
	}
}

func (r *rank) onEndpoint(op *Op) error {
	if op.On = r.object(op, r.call.Object, ClassEndpoint); op.On == nil {
		return errors.New("its endpoint reaches no worker that the trace knows")
	}
	op.Owner = op.On.Peer.Rank
	return nil
}

// MapAllocates is the flag with which UCP allocates what it maps.
const MapAllocates = 2

func (r *rank) mapMemory(op *Op) error {
	definition := r.call.definition(schema.DefineAllocation)
	if definition == nil {
		return errOmitted
	}
	exposure, err := r.expose(op, nil, definition, definition.Arg(schema.RoleSize), op.Args.First(schema.RoleOptions)&MapAllocates != 0)
	if err != nil || exposure.Size == 0 {
		return cmp.Or(err, errOmitted)
	}
	exposure.mapped, exposure.touches = true, map[int]*touches{}
	r.mappings, op.Needs = append(r.mappings, exposure), append(op.Needs, &exposure.Ended)
	return nil
}

// unmapMemory leaves a mapping alone that anything could still reach.
func (r *rank) unmapMemory(op *Op) error {
	at := slices.IndexFunc(r.mappings, func(e *Exposure) bool { return e.Start == op.Args.First(schema.RoleAddress) })
	if at < 0 {
		return errOmitted
	}
	exposure := r.mappings[at]
	r.mappings = slices.Delete(r.mappings, at, at+1)
	for _, rank := range slices.Sorted(maps.Keys(exposure.touches)) {
		op.Needs = append(op.Needs, r.handOver(rank, r.index))
	}
	if exposure.open > 0 || len(r.pinned.Overlapping(exposure.Start, exposure.Start+exposure.Size)) > 0 || r.conceal(exposure) != nil {
		return errOmitted
	}
	op.Exposure, exposure.Ended.Op, op.Needs = exposure, op, append(op.Needs, &exposure.Made)
	return nil
}

func (r *rank) finishMappings() {
	for _, exposure := range r.mappings {
		for _, rank := range slices.Sorted(maps.Keys(exposure.touches)) {
			r.handOver(rank, r.index)
		}
	}
}

// use is what a rank does with mapped memory.
type use int

const (
	reading use = iota
	updating
	writing
	storing
	uses
)

// touches is how one rank has used a mapping, and how much of that each other rank has waited for.
type touches struct {
	ranges [uses]Ranges
	count  int64
	seen   map[int]int64
}

// touch orders a use of mapped memory after the earlier ones that it conflicts with. A UCP program
// does that by means of its own, which leave nothing in a trace but the order of its times.
func (r *rank) touch(exposure *Exposure, buffer *Buffer, how use) {
	low, high := buffer.Bounds()
	for _, rank := range slices.Sorted(maps.Keys(exposure.touches)) {
		other := exposure.touches[rank]
		for earlier := range uses {
			if rank != r.index && other.seen[r.index] < other.count && (earlier != how || how >= writing) && len(other.ranges[earlier].Overlapping(low, high)) > 0 {
				other.seen[r.index] = other.count
				r.handOver(rank, r.index)
			}
		}
	}
	if exposure.touches[r.index] == nil {
		exposure.touches[r.index] = &touches{seen: map[int]int64{}}
	}
	const mostRanges = 256
	own := exposure.touches[r.index]
	ranges := &own.ranges[how]
	if ranges.Gap, own.count = 1, own.count+1; len(ranges.List) > mostRanges {
		low, high = min(low, ranges.List[0].Low), max(high, ranges.List[len(ranges.List)-1].High)
	}
	ranges.Add(low, high)
}

// handOver makes one rank wait here until another has got as far as it has been read.
func (r *rank) handOver(from, to int) *Link {
	if from == to {
		return &Link{}
	}
	giver := r.ranks[from]
	giver.handovers++
	channel := Channel{From: int64(from), To: int64(to), Tag: giver.handovers}
	give, take := giver.newOp(HandOver), r.ranks[to].newOp(TakeOver)
	give.Tag, give.Owner, give.Meetings = giver.handovers, to, []Meeting{{channel, Sends}}
	take.Tag, take.Owner, take.Meetings = giver.handovers, from, []Meeting{{channel, Receives}}
	r.emit(give)
	r.emit(take)
	return &Link{take}
}

// bytesOf returns a UCP call's buffer. A vector keeps its pieces.
func (r *rank) bytesOf(op *Op, recorded schema.Buffer) (*Buffer, error) {
	kind := r.objects[recorded.Type]
	if kind == nil || kind.Class != ClassType {
		return nil, errors.New("it has a generic datatype, which runs the program's own code")
	}
	buffer := &Buffer{Address: recorded.Address, Segment: Segment{Count: recorded.Count, Type: kind}, Repeat: 1}
	if kind.Name != "" {
		buffer.Type = Bytes
	}
	return buffer, r.place(op, buffer)
}

func (r *rank) messageInUCP(op *Op) (err error) {
	c, operation := r.call, op.Operation
	active := operation.Variant == schema.VariantActive
	switch {
	case operation.Variant == schema.VariantStream:
		if err := r.stream(op); err != nil {
			return err
		}
	case operation.Takes(schema.RoleSendBuffer):
		if err := r.onEndpoint(op); err != nil {
			return err
		}
		if op.Send, err = r.bytesOf(op, c.Send); err != nil {
			return err
		}
		if op.Peer = 0; active {
			if op.Tag &= 0xffff; c.Target.Count < 0 || c.Target.Count > 1<<20 {
				return errImpossibleBuffer
			}
			op.Compare = r.spare(Raw(0, c.Target.Count, nil))
		}
		op.Meetings = []Meeting{{r.channelTo(op.On.Peer, op.Tag, active), Sends}}
	case active && operation != schema.UCPArrival:
		return errOmitted // the handler fetches the data
	default:
		if op.On = r.object(op, c.Object, ClassWorker); op.On == nil {
			return unknown("a worker")
		}
		if active {
			op.Meetings = []Meeting{{r.channelTo(op.On.Peer, op.SourceTag&0xffff, true), Receives}}
			return nil
		}
		if op.Recv, err = r.bytesOf(op, c.Recv); err != nil {
			return err
		}
		outcome, known := r.outcome(op.Seq)
		if !r.surveying && (!known || outcome.Outcome != schema.OutcomeDone && outcome.Outcome != schema.OutcomeTruncated) {
			return errOmitted
		}
		op.Source, op.SourceTag = 0, outcome.Tag
		if !operation.Takes(schema.RoleMessage) {
			op.Meetings = []Meeting{{r.channelTo(op.On.Peer, op.SourceTag, false), Receives}}
		} else if message := r.requests[c.Handle]; message != nil && message.Class == ClassMessage && message.Made.Op.On == op.On {
			delete(r.requests, c.Handle)
			op.free(message)
		} else {
			return unknown("a message")
		}
	}
	r.prepare(op, op.Seq)
	r.file(op)
	return nil
}

// stream makes a receive take exactly the bytes that it took. A cut keeps all of the streams or none.
func (r *rank) stream(op *Op) (err error) {
	if err := r.onEndpoint(op); err != nil {
		return err
	}
	op.Meetings = []Meeting{{Channel: Channel{Tag: -1}}}
	if op.Operation.Takes(schema.RoleSendBuffer) {
		op.Send, err = r.bytesOf(op, r.call.Send)
		return err
	}
	if op.Recv, err = r.bytesOf(op, r.call.Recv); err != nil || r.surveying {
		return err
	}
	outcome, known := r.outcome(op.Seq)
	if taken := outcome.Source; !known || outcome.Outcome != schema.OutcomeDone || taken <= 0 {
		return errOmitted
	} else if taken > op.Recv.Size() || taken < op.Recv.Size() && op.Recv.Type != Bytes {
		return errors.New("it took part of a vector")
	} else if op.Recv.Type == Bytes {
		op.Recv.Count = taken
	}
	return nil
}

// channelTo has no sender, since a receive does not learn it.
func (r *rank) channelTo(worker Worker, tag int64, active bool) Channel {
	channel := Channel{Group: r.hash(int64(worker.Rank), worker.Handle), From: int64(worker.Rank), To: int64(worker.Rank), Tag: tag}
	if active {
		channel.Group++
	}
	return channel
}

func (r *rank) accessInUCP(op *Op) (err error) {
	c, how := r.call, writing
	if err := r.onEndpoint(op); err != nil {
		return err
	}
	switch op.Operation.Variant {
	case schema.VariantPut:
		op.Operator = schema.OperatorNone
		op.Send, err = r.bytesOf(op, c.Send)
	case schema.VariantGet:
		how, op.Operator = reading, schema.OperatorNone
		op.Recv, err = r.bytesOf(op, c.Recv)
	default:
		how, err = updating, r.setAtomicOperands(op)
	}
	if err != nil {
		return err
	}
	local := cmp.Or(op.Send, op.Recv)
	if op.Target = Raw(c.Target.Address, local.Size(), nil); how == updating {
		op.Target.Segment = local.Segment
	} else if local.Type != Bytes {
		return errors.New("it takes a vector")
	}
	for _, exposure := range r.ranks[op.Owner].mappings {
		if exposure.Start <= c.Target.Address && c.Target.Address+local.Size() <= exposure.Start+exposure.Size {
			op.Exposure = exposure
		}
	}
	if op.Exposure == nil {
		return errors.New("it reaches outside its target's mappings")
	}
	pending := op.On.pending
	if err := r.reach(op, op.Exposure, op.Target, pending, false); err != nil {
		return err
	}
	r.touch(op.Exposure, op.Target, how)
	op.Needs, op.Displacement = append(op.Needs, pending.closer), c.Target.Address-op.Exposure.Start
	if r.prepare(op, op.Seq); op.Operation.Returns == schema.ReturnRequest {
		r.file(op)
	} else if op.Operation.Form == schema.FormNonblocking {
		r.hold(op, pending)
	}
	return nil
}

func (r *rank) setAtomicOperands(op *Op) (err error) {
	c, operation := r.call, op.Operation
	element := operation.Element
	if kind := r.objects[c.Target.Type]; element == 0 && kind != nil && kind.Layout != nil {
		element = schema.Lookup(map[bool]string{true: "ucp_atomic_add32", false: "ucp_atomic_add64"}[kind.Layout.Size == 4]).Element
	}
	one := Segment{Count: 1}
	if one.Type, err = scalar(element, 1); err != nil || element == 0 {
		return unknown("an operand")
	}
	if !operation.Takes(schema.RoleOp) {
		op.Operator = operation.Operator
	}
	fetches := operation.Takes(schema.RoleRecvBuffer) || operation.Takes(schema.RoleParameters) && c.Recv.Segments > 0
	if code := OpcodeOf(op); code < 0 || !fetches && (op.Operator == schema.OperatorReplace || op.Operator == schema.OperatorCompareSwap) {
		return unknown("an operator")
	}
	if c.Target.Address%one.Size() != 0 {
		return errors.New("its target is misaligned")
	}
	op.Send = r.value(one)
	if op.Send.ByValue = !operation.Takes(schema.RoleSendBuffer); fetches {
		op.Recv = &Buffer{Address: c.Recv.Address, Segment: one, Repeat: 1}
		err = r.place(op, op.Recv)
	}
	if op.Operator != schema.OperatorCompareSwap {
		return err
	} else if operation.Takes(schema.RoleCompare) {
		op.Compare = r.value(one)
		return err
	}
	// The operand is what to compare with, and the reply buffer brings the new value.
	reply := *op.Recv
	op.Compare, op.Send, op.Flags = op.Send, &reply, schema.FlagInPlace
	return err
}

// OpcodeOf returns UCP's number for an atomic's operator, or -1.
func OpcodeOf(op *Op) int {
	operators := []schema.Operator{schema.OperatorSum, schema.OperatorReplace, schema.OperatorCompareSwap, schema.OperatorBand, schema.OperatorBor, schema.OperatorBxor}
	if strings.HasSuffix(op.Name(), "_post") {
		operators = slices.Delete(operators, 1, 3)
	}
	return slices.Index(operators, op.Operator)
}

// flush lowers fences, flushes and the closing of an endpoint.
func (r *rank) flush(op *Op) error {
	if op.Operation.Takes(schema.RoleEndpoint) {
		if r.onEndpoint(op) != nil {
			return errOmitted
		}
	} else if op.On = r.object(op, r.call.Object, ClassWorker); op.On == nil {
		return unknown("a worker")
	}
	if op.Operation.Variant == schema.VariantOrder {
		return nil
	}
	if r.flushes == nil {
		r.flushes = map[*Op][]*batch{}
	}
	for _, endpoint := range r.endpoints {
		if endpoint == op.On || endpoint.Worker == op.On {
			for exposure := range endpoint.pending.flights {
				exposure.touches[r.index].count++
			}
			endpoint.pending.closer.Op = op
			r.flushes[op], endpoint.pending = append(r.flushes[op], endpoint.pending), newBatch(nil)
		}
	}
	if op.Operation.Variant == schema.VariantClose {
		// The job knew by means of its own that the peer was done, so a replay only flushes.
		r.endpoints = slices.DeleteFunc(r.endpoints, func(endpoint *Object) bool { return endpoint == op.On })
		op.Operation, op.On.dead = schema.Lookup("ucp_ep_flush_nbx"), true
	}
	r.file(op)
	return nil
}
