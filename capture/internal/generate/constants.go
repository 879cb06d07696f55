package main

import "github.com/verbatim-hpc/verbatim/schema"

// storedEnums has the C enums whose values the recorder writes into traces, and which must therefore equal schema's.
var storedEnums = map[string]map[string]int64{
	"side": {
		"send": int64(schema.SideSend), "recv": int64(schema.SideRecv),
		"compare": int64(schema.SideCompare), "exposed": int64(schema.SideExposed),
	},
	"part": {
		"payload": int64(schema.PartPayload), "block": int64(schema.PartBlock), "sample": int64(schema.PartSample),
		"folded": int64(schema.PartFolded), "head": int64(schema.PartHead), "head_at_base": int64(schema.PartHeadAtBase),
		"head_at_argument": int64(schema.PartHeadAtArgument), "head_flat": int64(schema.PartHeadFlat),
		"nearby": int64(schema.PartNearby), "aligned": int64(schema.PartAligned), "covered": int64(schema.PartCovered),
		"changed": int64(schema.PartChanged), "changed_digests": int64(schema.PartChangedDigests), "patch": int64(schema.PartPatch),
		"answer": int64(schema.PartAnswer), "file_sums": int64(schema.PartFileSums), "file_state": int64(schema.PartFileState),
		"operator_call": int64(schema.PartOperatorCall),
		"word_sums":     int64(schema.PartWordSums), "reduction": int64(schema.PartReduction), "equal_elements": int64(schema.PartEqualElements),
		"checksums": int64(schema.PartChecksums), "operand_sums": int64(schema.PartOperandSums), "block_sketches": int64(schema.PartBlockSketches),
	},
	"mark": {
		"at_exit": int64(schema.MarkAtExit), "watched": int64(schema.MarkWatched), "initial": int64(schema.MarkInitial),
		"final": int64(schema.MarkFinal), "late": int64(schema.MarkLate), "at_init": int64(schema.MarkAtInit),
		"unchanged": int64(schema.MarkUnchanged), "untouched": int64(schema.MarkUntouched),
		"unreadable": int64(schema.MarkUnreadable), "contested": int64(schema.MarkContested),
		"unsettled": int64(schema.MarkUnsettled), "like_overrun": int64(schema.MarkLikeOverrun),
	},
	"flag": {
		"in_place": int64(schema.FlagInPlace), "exclusive": int64(schema.FlagExclusive), "no_check": int64(schema.FlagNoCheck),
		"no_store": int64(schema.FlagNoStore), "no_put": int64(schema.FlagNoPut), "no_precede": int64(schema.FlagNoPrecede),
		"no_succeed": int64(schema.FlagNoSucceed), "cartesian": int64(schema.FlagCartesian), "shared": int64(schema.FlagShared),
		"dynamic": int64(schema.FlagDynamic), "relaxed": int64(schema.FlagRelaxed), "beneath": int64(schema.FlagBeneath),
		"quiet": int64(schema.FlagQuiet), "open_ended": int64(schema.FlagOpenEnded), "force": int64(schema.FlagForce),
		"queued": int64(schema.FlagQueued), "unfollowed": int64(schema.FlagUnfollowed), "unordered": int64(schema.FlagUnordered),
	},
	"memory": {
		"host": int64(schema.MemoryHost), "pinned": int64(schema.MemoryPinned), "managed": int64(schema.MemoryManaged),
		"device": int64(schema.MemoryDevice),
	},
	"comparison": {
		"eq": int64(schema.Equal), "ne": int64(schema.NotEqual), "gt": int64(schema.Greater), "ge": int64(schema.GreaterOrEqual),
		"lt": int64(schema.Less), "le": int64(schema.LessOrEqual), "unknown": int64(schema.UnknownComparison),
	},
	"question": numbered(schema.QuestionNames),
	"operand":  numbered(schema.OperandNames),
	"whence":   {"start": int64(schema.FromStart), "pointer": int64(schema.FromPointer), "end": int64(schema.FromEnd)},
	"representation": {
		"native": int64(schema.Native), "external32": int64(schema.External32), "other": int64(schema.OtherRepresentation),
	},
	"file_mode": {
		"read_only": int64(schema.ModeReadOnly), "append": int64(schema.ModeAppend),
	},
	"outcome": {
		"done": int64(schema.OutcomeDone), "cancelled": int64(schema.OutcomeCancelled), "failed": int64(schema.OutcomeFailed),
		"abandoned": int64(schema.OutcomeAbandoned), "matched": int64(schema.OutcomeMatched),
		"truncated": int64(schema.OutcomeTruncated),
	},
}

func numbered(names []string) map[string]int64 {
	numbers := map[string]int64{}
	for number, name := range names {
		numbers[name] = int64(number)
	}
	return numbers
}

var constants = map[string]int64{
	"ANY": schema.Any, "NO_PEER": schema.NoPeer, "THIS_ROOT": schema.ThisRoot, "STRANGER": schema.Stranger,
	"NO_DATA": schema.NoData, "UNKNOWN_OFFSET": schema.UnknownOffset, "HEAD_SIZE": schema.HeadSize,
	"MAX_TYPE_DEPTH": schema.MaxTypeDepth, "MAX_LIST_LENGTH": schema.MaxListLength,
}
