package script

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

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
	op.Target = Raw(c.Target.Address, local.Size(), nil)
	if how == updating {
		op.Target.Segment = local.Segment
	} else if local.Type != Bytes {
		return errors.New("it takes a vector")
	}
	for _, exposure := range r.ranks[op.TargetRank].mappings {
		if exposure.Start <= c.Target.Address && c.Target.Address+local.Size() <= exposure.Start+exposure.Size {
			op.Exposure = exposure
		}
	}
	if op.Exposure == nil {
		return errors.New("it reaches outside its target's mappings")
	}
	pending := op.On.pending
	if err := r.noteAccess(op, op.Exposure, op.Target, pending, false); err != nil {
		return err
	}
	r.orderUse(op.Exposure, op.Target, how)
	op.Needs, op.Displacement = append(op.Needs, pending.completedBy), c.Target.Address-op.Exposure.Start
	r.chooseFills(op, op.Seq)
	if op.Operation.Returns == schema.ReturnRequest {
		r.addRequest(op)
	} else if op.Operation.Form == schema.FormNonblocking {
		r.addToBatch(op, pending)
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
	one.Type, err = scalar(element, 1)
	if err != nil || element == 0 {
		return unknown("an operand")
	}
	if !operation.Takes(schema.RoleOp) {
		op.Operator = operation.Operator
	}
	fetches := operation.Takes(schema.RoleRecvBuffer) || operation.Takes(schema.RoleParameters) && c.Recv.Segments > 0
	swaps := op.Operator == schema.OperatorReplace || op.Operator == schema.OperatorCompareSwap
	if OpcodeOf(op) < 0 || swaps && !fetches {
		return unknown("an operator")
	}
	if c.Target.Address%one.Size() != 0 {
		return errors.New("its target is misaligned")
	}
	op.Send = r.byValueBuffer(one)
	op.Send.ByValue = !operation.Takes(schema.RoleSendBuffer)
	if fetches {
		op.Recv = &Buffer{Address: c.Recv.Address, Segment: one, Repeat: 1}
		err = r.locateBuffer(op, op.Recv)
	}
	if op.Operator != schema.OperatorCompareSwap {
		return err
	} else if operation.Takes(schema.RoleCompare) {
		op.Compare = r.byValueBuffer(one)
		return err
	}
	// In this form the operand is the value to compare with, and the reply buffer supplies the new value.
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
	} else if err := r.onWorker(op, r.call.Object); err != nil {
		return err
	}
	if op.Operation.Variant == schema.VariantOrder {
		return nil
	}
	if r.flushes == nil {
		r.flushes = map[*Op][]*batch{}
	}
	for _, endpoint := range r.endpoints {
		if endpoint == op.On || endpoint.Worker == op.On {
			for exposure := range endpoint.pending.writes {
				exposure.usesByRank[r.index].count++
			}
			endpoint.pending.completedBy.Op = op
			r.flushes[op], endpoint.pending = append(r.flushes[op], endpoint.pending), newBatch(nil)
		}
	}
	if op.Operation.Variant == schema.VariantClose {
		// A replay only flushes instead of closing. The job knew that the peer was done by means that the trace does
		// not show.
		r.endpoints = slices.DeleteFunc(r.endpoints, func(endpoint *Object) bool { return endpoint == op.On })
		op.Operation, op.On.isFreed = schema.Lookup("ucp_ep_flush_nbx"), true
	}
	r.addRequest(op)
	return nil
}
