package calls

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

func (r *rank) ucpArgument(op *script.Op, operation *schema.Operation, param schema.Param) plan.Arg {
	data, operand := cmp.Or(op.Send, op.Recv), op.Send
	if op.Flags&schema.FlagInPlace != 0 && op.Operator == schema.OperatorCompareSwap {
		operand = op.Compare
	}
	atomic := operation.Variant == schema.VariantAtomic
	switch param.Role {
	case schema.RoleEndpoint, schema.RoleWorker:
		return plan.Value(r.variable(op.On))
	case schema.RoleSendBuffer:
		return r.bytesArgument(operand)
	case schema.RoleRecvBuffer:
		if atomic {
			return cast(r.pointer(op.Recv), "void")
		}
		return r.bytesArgument(op.Recv)
	case schema.RoleCount:
		if isVector(data) && !atomic {
			runs, _ := data.Runs(0)
			return plan.Number(int64(len(runs)))
		}
		return plan.Number(data.Count)
	case schema.RoleSendType:
		return datatypeOf(op, data)
	case schema.RoleValue:
		return r.byValue(operand)
	case schema.RoleCompare:
		return r.byValue(op.Compare)
	case schema.RoleHeader:
		return r.pointer(op.Compare)
	case schema.RoleSize:
		if atomic {
			return plan.Number(data.Size())
		}
		return plan.Number(op.Compare.Count)
	case schema.RoleOp:
		return opcode(op)
	case schema.RoleDisplacement:
		return plan.Arg{Kind: plan.ArgValue, Variable: r.keyFor(op).address, Number: op.Displacement}
	case schema.RoleKey:
		return plan.Value(r.keyFor(op).key)
	case schema.RoleTag:
		return plan.Number(op.Tag)
	case schema.RoleSourceTag:
		return plan.Number(op.SourceTag)
	case schema.RoleMessage:
		return plan.Value(r.variable(op.Freed))
	case schema.RoleMask:
		return plan.Number(-1)
	case schema.RoleOutCount:
		return plan.Reference(r.sole(lengthClass))
	case schema.RoleOptions:
		if flag, isSet := flagOf(op); isSet {
			return flag
		}
	case schema.RoleCallback:
		return plan.Constant("ignore")
	case schema.RoleParameters:
		return r.parameters(op, data)
	}
	return plan.Number(0)
}

// flagOf returns the flag that a call is made with, if it has one.
func flagOf(op *script.Op) (flag plan.Arg, isSet bool) {
	if op.Operation.Variant == schema.VariantActive {
		return plan.Named("UCP_AM_SEND_FLAG_REPLY", script.AsksForReply), op.Args.First(schema.RoleOptions)&script.AsksForReply != 0
	}
	return plan.Named("UCP_STREAM_RECV_FLAG_WAITALL", 1), op.Operation.Variant == schema.VariantStream && op.Recv != nil
}

func isVector(buffer *script.Buffer) bool {
	return buffer != nil && buffer.Type != script.Bytes && buffer.Type.Layout.Uniform != nil && buffer.Type.Layout.Uniform.Class == schema.ClassBytes
}

func (r *rank) bytesArgument(buffer *script.Buffer) plan.Arg {
	pointer := r.pointer(buffer)
	if !isVector(buffer) || pointer.Kind != plan.ArgValue {
		return pointer
	}
	runs, complete := buffer.Runs(0)
	if !complete {
		r.refuse("its vector has too many pieces")
	}
	list := plan.List("uintptr_t", plan.WidthWord)
	for _, run := range runs {
		list.Items = append(list.Items, plan.Arg{Kind: plan.ArgValue, CType: "uintptr_t", Variable: pointer.Variable, Number: pointer.Number + run.Address - buffer.Address}, plan.Number(run.Length))
	}
	return list
}

func datatypeOf(op *script.Op, data *script.Buffer) plan.Arg {
	size := int64(1)
	if op.Operation.Variant == schema.VariantAtomic {
		size = data.Size()
	} else if isVector(data) {
		return plan.Named("UCP_DATATYPE_IOV", 2)
	}
	return plan.Named(fmt.Sprintf("ucp_dt_make_contig(%d)", size), size<<3)
}

func opcode(op *script.Op) plan.Arg {
	name := map[schema.Operator]string{schema.OperatorSum: "ADD", schema.OperatorReplace: "SWAP", schema.OperatorCompareSwap: "CSWAP",
		schema.OperatorBand: "AND", schema.OperatorBor: "OR", schema.OperatorBxor: "XOR"}[op.Operator]
	switch {
	case op.Name() == "ucp_atomic_post":
		name = "POST_OP_" + name
	case op.Name() == "ucp_atomic_fetch_nb" && !strings.HasSuffix(name, "SWAP"):
		name = "FETCH_OP_F" + name
	case op.Name() == "ucp_atomic_fetch_nb":
		name = "FETCH_OP_" + name
	default:
		name = "OP_" + name
	}
	return plan.Named("UCP_ATOMIC_"+name, int64(script.OpcodeOf(op)))
}

func (r *rank) parameters(op *script.Op, data *script.Buffer) plan.Arg {
	var mask, fields []plan.Arg
	atomic := op.Operation.Variant == schema.VariantAtomic
	if atomic || isVector(data) {
		mask, fields = append(mask, plan.Named("UCP_OP_ATTR_FIELD_DATATYPE", 1<<3)), append(fields, field("datatype", 24, plan.WidthWord, datatypeOf(op, data)))
	}
	if atomic && op.Recv != nil {
		mask, fields = append(mask, plan.Named("UCP_OP_ATTR_FIELD_REPLY_BUFFER", 1<<5)), append(fields, field("reply_buffer", 40, plan.WidthWord, r.pointer(op.Recv)))
	}
	if flag, isSet := flagOf(op); isSet {
		mask, fields = append(mask, plan.Named("UCP_OP_ATTR_FIELD_FLAGS", 1<<4)), append(fields, field("flags", 4, plan.WidthInt, flag))
	}
	for bit, name := range []string{16: "NO_IMM_CMPL", 17: "FAST_CMPL", 19: "MULTI_SEND"} {
		if name != "" && op.Args.First(schema.RoleParameters)&(1<<bit) != 0 {
			mask = append(mask, plan.Named("UCP_OP_ATTR_FLAG_"+name, 1<<bit))
		}
	}
	if len(mask) > 0 {
		fields = append(fields, field("op_attr_mask", 0, plan.WidthInt, union(mask...)))
	}
	return record("ucp_request_param_t", fields...)
}
