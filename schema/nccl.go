package schema

import (
	"strconv"
	"strings"
)

// LayerNCCL is NVIDIA's NCCL, and AMD's RCCL, which has the same names.
const LayerNCCL Layer = "nccl"

// Membership is a process's place in a communicator whose other members it does not know.
type Membership struct {
	Identity int64 `json:"identity,string"` // is equal for all members
	Rank     int64 `json:"rank"`
	Size     int64 `json:"size"`
}

// ParseMembership parses a recorder's note of an identity, a rank and a size. Missing numbers are 0.
func ParseMembership(note string) Membership {
	var numbers [3]int64
	for i, field := range strings.SplitN(note, " ", len(numbers)) {
		numbers[i], _ = strconv.ParseInt(field, 10, 64)
	}
	return Membership{numbers[0], numbers[1], numbers[2]}
}

// IsValid reports whether a communicator could have such a member.
func (m Membership) IsValid() bool { return 0 <= m.Rank && m.Rank < m.Size && m.Size <= MaxRanks }

// ncclOperations is the table of NCCL 2.30 and RCCL. A call that moves data only enqueues its work. Its event has:
//
//   - RoleIdentity: the three numbers of its communicator's Membership.
//   - RoleKey: its number among the communicator's collectives, or among the messages from one rank to another.
//   - RoleIndex, if a graph ran it: its number among such calls that were captured into graphs. RoleKey then counts its
//     runs.
//   - RoleGroup: a number that it shares with the other calls of its group, and with the ncclGroupEnd that ends the
//     group.
//
// The factor of a pre-multiplied sum is a snapshot of SideCompare.
func ncclOperations() (operations []*Operation) {
	add := func(names string, kind Kind, variant Variant, signature string) {
		for name := range strings.FieldsSeq(names) {
			operations = append(operations, newOperation("nccl"+name, LayerNCCL, kind, variant, FormBlocking, ReturnCode, signature))
		}
	}
	// NCCL takes a unique id by value, but the recorder passes on its address, as "address".
	add("CommInitRank", KindCreateComm, VariantBridge, "handle setsize address rank")
	add("CommInitRankConfig", KindCreateComm, VariantBridge, "handle setsize address rank _")
	add("CommInitRankScalable", KindCreateComm, VariantBridge, "handle setsize rank n address _")
	add("CommInitAll", KindCreateComm, VariantAll, "handle setsize _")
	add("CommSplit", KindCreateComm, VariantPlain, "team color key handle _")
	add("CommShrink", KindCreateComm, VariantResize, "team address n handle _ flags")
	add("CommGrow", KindCreateComm, VariantDynamic, "team setsize address rank handle _")
	add("CommFinalize", KindFreeComm, VariantFlush, "team")
	add("CommDestroy", KindFreeComm, VariantPlain, "team")
	add("CommAbort", KindFreeComm, VariantClose, "team")
	add("CommRevoke", KindFreeComm, VariantBackground, "team flags")
	add("CommGetAsyncError", KindWait, VariantPeek, "team status")

	add("GroupStart", KindProgress, VariantStart, "")
	add("GroupEnd", KindProgress, VariantComplete, "")
	add("GroupSimulateEnd", KindProgress, VariantPeek, "_")
	add("RedOpCreatePreMulSum", KindOpen, VariantPlain, "handle address datatype flags team")

	const operands, where = "sendbuf recvbuf nelems datatype ", " team stream"
	add("AllReduce", KindCollective, VariantAllreduce, operands+"opcode"+where)
	add("Reduce", KindCollective, VariantReduce, operands+"opcode root"+where)
	add("ReduceScatter", KindCollective, VariantReduceScatter, operands+"opcode"+where)
	add("Broadcast", KindCollective, VariantBroadcast, operands+"root"+where)
	add("Bcast", KindCollective, VariantBroadcast, "recvbuf nelems datatype root"+where)
	add("AllGather", KindCollective, VariantAllgather, operands+where)
	add("Gather", KindCollective, VariantGather, operands+"root"+where)
	add("Scatter", KindCollective, VariantScatter, operands+"root"+where)
	add("AlltoAll AllToAll", KindCollective, VariantAlltoall, operands+where)
	add("AlltoAllv AllToAllv", KindCollective, VariantAlltoall, "sendbuf sendcounts senddispls recvbuf recvcounts recvdispls datatype"+where)
	add("Send", KindMessage, VariantPlain, "sendbuf nelems datatype peer"+where)
	add("Recv", KindMessage, VariantPlain, "recvbuf nelems datatype source"+where)
	add("AllReduceWithBias", KindUnmodelled, VariantPlain, operands+"opcode"+where+" _")
	add("PutSignal", KindUnmodelled, VariantPlain, "_ _ _ _ _ _ _ _ _"+where)
	return operations
}
