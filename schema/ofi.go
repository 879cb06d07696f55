package schema

import (
	"fmt"
	"strings"
)

// LayerOFI is libfabric.
const LayerOFI Layer = "ofi"

// VariantUntagged is a message of libfabric's that has no tag. Only a receive without one takes it.
const VariantUntagged Variant = "untagged"

// LibraryProviders is the key in Process.Libraries of the libfabric providers that carried the process's data.
const LibraryProviders = "libfabric provider"

// What an entry of a completion queue brings without a receive of its own.
var (
	// OFIArrival is one message in the buffer of a multi-receive.
	OFIArrival = newOperation("ofi.multi_receive", LayerOFI, KindMessage, VariantUntagged, FormBlocking, ReturnNothing, "")
	// OFIRemoteData is the remote CQ data of a peer's write, received by value.
	OFIRemoteData = newOperation("ofi.remote_data", LayerOFI, KindMessage, VariantPlain, FormBlocking, ReturnNothing, "")
)

// FabricEndpoint is an endpoint of libfabric's, with its aliases and contexts.
type FabricEndpoint struct {
	Handle   int64  `json:"handle"`
	Identity int64  `json:"identity"` // a digest of its address
	Provider string `json:"provider"`
	// Keys is the handle of the domain or the endpoint that has the keys of the regions behind it.
	Keys     int64 `json:"keys"`
	Scalable bool  `json:"scalable,omitempty"`
	// Order has the FI_ORDER bits of both of its directions. OrderedSizes are its max_order_raw_size, max_order_war_size
	// and max_order_waw_size.
	Order        uint64    `json:"order"`
	OrderedSizes [3]uint64 `json:"ordered_sizes"`
}

// ParseFabricEndpoint reads a recorder's note. The fields that it lacks are zero.
func ParseFabricEndpoint(note string) (e FabricEndpoint) {
	sizes := &e.OrderedSizes
	_, _ = fmt.Sscan(note, &e.Handle, &e.Identity, &e.Keys, &e.Scalable, &e.Order, &sizes[0], &sizes[1], &sizes[2], &e.Provider)
	return e
}

// ofiOperations is the table of libfabric 1.9 to 2.6. Only fi_fabric is a symbol. A message or an access has:
//
//   - Object: the Handle of its FabricEndpoint.
//   - RoleIdentity, unless it is a receive: that of the endpoint which it goes to, or 0.
//   - RoleOptions: its flags, or its endpoint's.
//   - RoleMask, for a receive: the bits of the tag that must match.
//   - RoleKey, for an access: that of the region which its Target is in.
//   - Remote CQ data as a snapshot of SideCompare. A message's Target is the room for that, and an access that has any
//     has its type as RoleSignal.
//   - RoleSize and no buffer, for a multi-receive. Any other that has no buffer is not modelled.
//
// The row of a region has RoleAddress, RoleSize and RoleMemory of its first part, its offset as RoleOffsets and its
// access flags as RoleOptions; RoleDevice if it was said to be on one; and as RoleLowerBound the base of its allocation, if
// that is known. The row from which peers can access it, and that of its fi_close, have RoleKey, and as their Object the
// Keys of its endpoints. The first also has RoleDisplacement, the remote address of its first byte, if it is modelled.
//
// A call that read a counter of remote writes has as its Handle how many the process has seen counted. A poll whose Result
// is -FI_EAGAIN found nothing, and has a row for its snapshots.
func ofiOperations() []*Operation {
	operations := []*Operation{OFIArrival, OFIRemoteData}
	add := func(names string, kind Kind, variant Variant, form Form, signature string) {
		for name := range strings.FieldsSeq(names) {
			operations = append(operations, newOperation("fi_"+name, LayerOFI, kind, variant, form, ReturnCode, signature))
		}
	}
	const now, later, poll = FormBlocking, FormNonblocking, FormPoll
	add("fabric", KindInit, VariantPlain, now, "")
	add("domain av_open cq_open cntr_open endpoint endpoint2 scalable_ep tx_context rx_context srx_context ep_bind enable", KindOpen, VariantPlain, now, "")
	add("av_remove close", KindClose, VariantPlain, now, "")

	add("mr_reg mr_regv", KindAttach, VariantPlain, now, "_ _ _ _ _ _ _ handle")
	add("mr_regattr", KindAttach, VariantPlain, now, "_ _ _ handle")
	add("mr_enable", KindAttach, VariantPlain, now, "")

	message := func(name string, form Form, untagged, tagged string) {
		add(name, KindMessage, VariantUntagged, form, "ep "+untagged)
		add("t"+name, KindMessage, VariantPlain, form, "ep "+tagged)
	}
	message("recv", later, "recvbuf nelems _ address ctx", "recvbuf nelems _ address longsourcetag mask ctx")
	message("recvv", later, "recvbuf _ length address ctx", "recvbuf _ length address longsourcetag mask ctx")
	message("recvmsg", later, "recvbuf options", "recvbuf options")
	message("send", later, "sendbuf nelems _ address ctx", "sendbuf nelems _ address longtag ctx")
	message("sendv", later, "sendbuf _ length address ctx", "sendbuf _ length address longtag ctx")
	message("sendmsg", later, "sendbuf options", "sendbuf options")
	message("senddata", later, "sendbuf nelems _ signalvalue address ctx", "sendbuf nelems _ signalvalue address longtag ctx")
	message("inject", now, "sendbuf nelems address", "sendbuf nelems address longtag")
	message("injectdata", now, "sendbuf nelems signalvalue address", "sendbuf nelems signalvalue address longtag")

	const target = " address target rkey"
	add("read", KindAccess, VariantGet, later, "ep recvbuf nelems _"+target+" ctx")
	add("readv", KindAccess, VariantGet, later, "ep recvbuf _ length"+target+" ctx")
	add("readmsg", KindAccess, VariantGet, later, "ep params options")
	add("write", KindAccess, VariantPut, later, "ep sendbuf nelems _"+target+" ctx")
	add("writev", KindAccess, VariantPut, later, "ep sendbuf _ length"+target+" ctx")
	add("writemsg", KindAccess, VariantPut, later, "ep params options")
	add("writedata", KindAccess, VariantPut, later, "ep sendbuf nelems _ signalvalue"+target+" ctx")
	add("inject_write", KindAccess, VariantPut, now, "ep sendbuf nelems"+target)
	add("inject_writedata", KindAccess, VariantPut, now, "ep sendbuf nelems signalvalue"+target)
	add("inject_atomic", KindAccess, VariantAtomic, now, "ep sendbuf nelems"+target)
	// Each kind of atomic has its further buffers after the operand. A datatype, an operator and a context follow the key,
	// where a signature may have no more room.
	atomic := func(name, buffers, vectors string) {
		add(name, KindAccess, VariantAtomic, later, "ep sendbuf nelems _ "+buffers+target)
		add(name+"v", KindAccess, VariantAtomic, later, "ep sendbuf _ length "+vectors+target)
		add(name+"msg", KindAccess, VariantAtomic, later, "ep params "+vectors+" options")
	}
	atomic("atomic", "", "")
	atomic("fetch_atomic", "recvbuf _", "recvbuf _ recvcount")
	atomic("compare_atomic", "compare _ recvbuf _", "compare _ sendcount recvbuf _ recvcount")

	add("cntr_read cntr_wait", KindWait, VariantPlain, poll, "")
	add("cntr_add cntr_set", KindOpen, VariantPlain, now, "")
	add("cq_read cq_sread", KindWait, VariantPlain, poll, "_ _ nelems")
	add("cq_readfrom cq_sreadfrom", KindWait, VariantPlain, poll, "_ _ nelems addressout")
	add("cq_readerr", KindWait, VariantPlain, poll, "")

	add("barrier barrier2 broadcast alltoall allreduce allgather reduce_scatter reduce scatter gather", KindUnmodelled, VariantPlain, later, "ep")
	return operations
}
