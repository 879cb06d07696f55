package schema

import (
	"slices"
	"strings"
)

// Role is what a parameter means to its call. Traces hold these numbers, so the list only ever
// grows at its end.
type Role int64

// The roles.
const (
	RoleOther Role = iota
	RoleSendBuffer
	RoleSendCount
	RoleSendType
	RoleRecvBuffer
	RoleRecvCount
	RoleRecvType
	RoleDisplacement
	RoleTargetCount
	RoleTargetType
	RoleCompare
	RolePeer
	RoleTag
	RoleSource
	RoleSourceTag
	RoleComm
	RoleWin
	RoleOp
	RoleAssert
	RoleLockType
	RoleGroup
	RoleInfo

	// A collective's segments. Displacements are recorded in bytes.
	RoleSendCounts
	RoleSendDispls
	RoleSendTypes
	RoleRecvCounts
	RoleRecvDispls
	RoleRecvTypes
	RoleShares // how many elements of a reduce-scatter each rank gets

	RoleRequest
	RoleRequests // recorded as the Seq of each request's creation
	RoleMessage
	RoleStatus
	RoleStatuses
	RoleFlag
	RoleIndex
	RoleIndices
	RoleOutCount
	RoleHandle // a handle that the call creates or frees, passed by reference
	RoleAddress
	RoleAddressOut
	RoleSize
	RoleUnit
	RolePosition

	RoleCount
	RoleLength // of the call's arrays
	RoleBlockLength
	RoleBlockLengths
	RoleStride
	RoleOffsets
	RoleOldType
	RoleOldTypes
	RoleLowerBound
	RoleExtent
	RoleSizes
	RoleSubsizes
	RoleStarts
	RoleDistributions
	RoleDistributionArgs
	RoleOrder
	RoleRank
	RoleColor
	RoleKey
	RolePeriods
	RoleOutDegree
	RoleSources
	RoleDestinations
	RolePartitions
	RoleFirst
	RoleLast

	// Definitions only.
	RoleElement       // an index into Elements
	RolePieces        // runs of displacement, blocks, stride, items in a block, item type
	RoleMembers       // world ranks, as runs of first, step, count
	RoleRemoteMembers // the same, for an intercommunicator's other side
	RoleMemory
	RoleDevice   // a GPU's ordinal
	RoleSerial   // the driver's number for an allocation; it grows in order of allocation
	RoleIdentity // of a UCP worker

	// SHMEM and UCP.
	RoleContext // recorded as the Handle of its creation; 0 for the default
	RoleValue   // an operand, or the value that a wait compares each word with
	RoleComparison
	RoleMask   // the bits of a tag that must match; or for each word of a wait, 1 to leave it out
	RoleSignal // recorded as the window that holds it, and its offset there
	RoleSignalValue
	RoleSignalOp // recorded as an Operator
	RoleSendStride
	RoleRecvStride
	RoleSetStart // an active set
	RoleSetStride
	RoleSetSize
	RoleScratch // memory that the library writes, such as pSync; recorded as runs of window, offset, length
	RoleWork
	RoleAlignment
	RoleOptions // the library's own flags
	RoleStream
	RoleWorker
	RoleEndpoint
	RoleParameters // a structure of further arguments
	RoleCallback
	RoleHeader

	// Files.
	RoleFile // recorded as the Object
	RolePath
	RoleMode
	RoleWhence
	RoleRepresentation
	RoleView   // a displacement, an etype, a filetype and a Representation
	RoleAnswer // where the library stores the result of a query
	roleCount
)

var roleNames = [roleCount]string(strings.Fields(`other send_buffer send_count send_type recv_buffer recv_count
	recv_type displacement target_count target_type compare peer tag source source_tag comm win op assert
	lock_type group info send_counts send_displs send_types recv_counts recv_displs recv_types shares request
	requests message status statuses flag index indices out_count handle address address_out size unit position
	count length block_length block_lengths stride offsets old_type old_types lower_bound extent sizes subsizes
	starts distributions distribution_args order rank color key periods out_degree sources destinations
	partitions first last element pieces members remote_members memory device serial identity context value
	comparison mask signal signal_value signal_op send_stride recv_stride set_start set_stride set_size scratch work
	alignment options stream worker endpoint parameters callback header file path mode whence representation view answer`))

// String returns the role's name, such as "send_counts".
func (r Role) String() string {
	if r < 0 || r >= roleCount {
		return "unknown"
	}
	return roleNames[r]
}

// Encoding is how the recorder reads a parameter. An array's encoding is that of its items.
type Encoding string

// The encodings.
const (
	EncodingOpaque  Encoding = "opaque" // not read, or read only by the call's own handler
	EncodingInt     Encoding = "int"
	EncodingCount   Encoding = "count" // an int, or 64 bits in a large-count call
	EncodingWord    Encoding = "word"  // an address or an MPI_Aint
	EncodingRank    Encoding = "rank"
	EncodingTag     Encoding = "tag"
	EncodingComm    Encoding = "comm"
	EncodingWin     Encoding = "win"
	EncodingType    Encoding = "type"
	EncodingOp      Encoding = "op"
	EncodingAssert  Encoding = "assert"
	EncodingLock    Encoding = "lock"
	EncodingOrder   Encoding = "order"        // 1 for Fortran's, 0 for C's
	EncodingSpread  Encoding = "distribution" // 0 block, 1 cyclic, 2 none
	EncodingDefault Encoding = "darg"         // 0 for the default
	EncodingValue   Encoding = "value"        // a value of the operation's Element, passed by value
)

// Param is one parameter of an operation.
type Param struct {
	Name     string
	Role     Role
	Encoding Encoding
	Array    bool
}

// vocabulary gives the meaning of each word in a signature.
var vocabulary = func() map[string]Param {
	words := map[string]Param{}
	add := func(encoding Encoding, array bool, roles map[string]Role) {
		for name, role := range roles {
			words[name] = Param{name, role, encoding, array}
		}
	}
	add(EncodingOpaque, false, map[string]Role{
		"_": RoleOther, "compare": RoleCompare, "group": RoleGroup, "info": RoleInfo,
		"request": RoleRequest, "requests": RoleRequests, "message": RoleMessage, "status": RoleStatus,
		"statuses": RoleStatuses, "flag": RoleFlag, "index": RoleIndex, "indices": RoleIndices,
		"outcount": RoleOutCount, "handle": RoleHandle, "addressout": RoleAddressOut, "position": RolePosition,
		"ctx": RoleContext, "team": RoleComm, "mask": RoleMask, "signal": RoleSignal, "psync": RoleScratch, "pwrk": RoleWork,
		"stream": RoleStream, "worker": RoleWorker, "ep": RoleEndpoint, "rkey": RoleKey, "params": RoleParameters,
		"callback": RoleCallback, "header": RoleHeader, "datatype": RoleSendType, "lengthout": RoleOutCount,
		"file": RoleFile, "path": RolePath, "amode": RoleMode, "whence": RoleWhence, "datarep": RoleRepresentation, "answer": RoleAnswer,
	})
	add(EncodingWord, false, map[string]Role{
		"sendbuf": RoleSendBuffer, "recvbuf": RoleRecvBuffer, "displacement": RoleDisplacement,
		"address": RoleAddress, "size": RoleSize, "bytestride": RoleStride, "lowerbound": RoleLowerBound,
		"extent": RoleExtent, "partitionsize": RoleCount, "target": RoleDisplacement, "nelems": RoleCount,
		"signalvalue": RoleSignalValue, "sendstride": RoleSendStride, "recvstride": RoleRecvStride, "alignment": RoleAlignment,
		"options": RoleOptions, "longtag": RoleTag, "longsourcetag": RoleSourceTag,
	})
	add(EncodingValue, false, map[string]Role{"value": RoleValue, "cond": RoleCompare})
	add(EncodingValue, true, map[string]Role{"values": RoleValue})
	add(EncodingCount, false, map[string]Role{
		"sendcount": RoleSendCount, "recvcount": RoleRecvCount, "targetcount": RoleTargetCount,
		"count": RoleCount, "length": RoleLength, "blocklength": RoleBlockLength, "stride": RoleStride,
		"unit": RoleUnit,
	})
	add(EncodingInt, false, map[string]Role{
		"n": RoleLength, "rank": RoleRank, "color": RoleColor, "key": RoleKey, "code": RoleCount,
		"outdegree": RoleOutDegree, "partitions": RolePartitions, "first": RoleFirst, "last": RoleLast,
		"intnelems": RoleCount, "cmp": RoleComparison, "signalop": RoleSignalOp, "setstart": RoleSetStart, "setstride": RoleSetStride,
		"setsize": RoleSetSize, "opcode": RoleOp, "flags": RoleOptions, "id": RoleTag,
	})
	add(EncodingRank, false, map[string]Role{"peer": RolePeer, "root": RolePeer, "source": RoleSource})
	add(EncodingTag, false, map[string]Role{"tag": RoleTag, "sourcetag": RoleSourceTag})
	add(EncodingType, false, map[string]Role{
		"sendtype": RoleSendType, "recvtype": RoleRecvType, "targettype": RoleTargetType, "oldtype": RoleOldType,
	})
	add(EncodingComm, false, map[string]Role{"comm": RoleComm})
	add(EncodingWin, false, map[string]Role{"win": RoleWin})
	add(EncodingOp, false, map[string]Role{"op": RoleOp})
	add(EncodingAssert, false, map[string]Role{"assert": RoleAssert})
	add(EncodingLock, false, map[string]Role{"locktype": RoleLockType})
	add(EncodingOrder, false, map[string]Role{"order": RoleOrder})

	add(EncodingCount, true, map[string]Role{
		"sendcounts": RoleSendCounts, "senddispls": RoleSendDispls, "recvcounts": RoleRecvCounts,
		"recvdispls": RoleRecvDispls, "shares": RoleShares, "blocklengths": RoleBlockLengths,
		"offsets": RoleOffsets, "sizes": RoleSizes, "subsizes": RoleSubsizes, "starts": RoleStarts,
	})
	add(EncodingWord, true, map[string]Role{
		"sendoffsets": RoleSendDispls, "recvoffsets": RoleRecvDispls, "byteoffsets": RoleOffsets,
	})
	add(EncodingInt, true, map[string]Role{
		"dims": RoleSubsizes, "periods": RolePeriods, "remain": RolePeriods, "ends": RoleOffsets,
		"sources": RoleSources, "destinations": RoleDestinations, "ready": RoleIndices,
	})
	add(EncodingType, true, map[string]Role{"sendtypes": RoleSendTypes, "recvtypes": RoleRecvTypes, "oldtypes": RoleOldTypes})
	add(EncodingSpread, true, map[string]Role{"distributions": RoleDistributions})
	add(EncodingDefault, true, map[string]Role{"dargs": RoleDistributionArgs})
	return words
}()

// parsedSignatures is a cache: thousands of functions share a few signatures, and every command builds the table at
// start-up.
var parsedSignatures = map[string][]Param{}

func parseSignature(signature string) []Param {
	params, parsed := parsedSignatures[signature]
	if parsed {
		return params
	}
	for word := range strings.FieldsSeq(signature) {
		param, known := vocabulary[word]
		if !known {
			panic("schema: unknown parameter " + word)
		}
		params = append(params, param)
	}
	parsedSignatures[signature] = slices.Clip(params)
	return parsedSignatures[signature]
}
