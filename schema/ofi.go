package schema

import (
	"fmt"
	"strings"
)

// LayerOFI is libfabric.
const LayerOFI Layer = "ofi"

// VariantUntagged is an untagged libfabric message, which only an untagged receive can match.
const VariantUntagged Variant = "untagged"

// LibraryProviders is the key in Process.Libraries of the libfabric providers that carried the process's data.
const LibraryProviders = "libfabric provider"

// Events for the completion queue entries that have no receive call of their own.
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
	// Keys is the handle of the domain or endpoint in which the keys of its memory regions are looked up.
	Keys     int64 `json:"keys"`
	Scalable bool  `json:"scalable,omitempty"`
	// Order has the FI_ORDER bits that hold for both transmitting and receiving. OrderedSizes are its
	// max_order_raw_size, max_order_war_size and max_order_waw_size.
	Order        uint64    `json:"order"`
	OrderedSizes [3]uint64 `json:"ordered_sizes"`
}

// ParseFabricEndpoint parses a recorder's note. Missing fields are zero.
func ParseFabricEndpoint(note string) (e FabricEndpoint) {
	sizes := &e.OrderedSizes
	_, _ = fmt.Sscan(note, &e.Handle, &e.Identity, &e.Keys, &e.Scalable, &e.Order, &sizes[0], &sizes[1], &sizes[2], &e.Provider)
	return e
}

// ofiOperations is the table of libfabric 1.9 to 2.6. Of these functions only fi_fabric is a symbol; the others are
// called through function tables. A message or an access has:
//
//   - Object: the Handle of its FabricEndpoint.
//   - RoleIdentity, unless it is a receive: the identity of the destination endpoint, or 0.
//   - RoleOptions: its flags, or its endpoint's.
//   - RoleMask, for a receive: the bits of the tag that must match.
//   - RoleKey, for an access: the key of the region that holds its Target.
//   - Remote CQ data as a snapshot of SideCompare. A message's Target describes the space for that data, and an access
//     with such data has its type as RoleSignal.
//   - RoleSize and no buffer, for a multi-receive. Any other call without a buffer is not modelled.
//
// The event that registers a memory region has RoleAddress, RoleSize and RoleMemory of the region's first part, its
// offset as RoleOffsets, and its access flags as RoleOptions. It has RoleDevice if the program named a device, and the
// base of the allocation as RoleLowerBound if that is known. The event that makes the region accessible to peers, and
// its fi_close, have RoleKey, and as their Object the Keys of its endpoints. The former also has RoleDisplacement, the
// remote address of the region's first byte, if that is modelled.
//
// A call that reads a counter of remote writes has as its Handle the number of such writes that the process has seen
// counted. A poll whose Result is -FI_EAGAIN found nothing, and is recorded only for its snapshots.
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
	// Fetching and comparing atomics have further buffers after the operand. The datatype, operator and context that
	// follow the key are left out, since they may exceed a signature's maximum length.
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
