package schema

import (
	"strconv"
	"strings"
)

// LayerOFI is libfabric.
const LayerOFI Layer = "ofi"

// VariantUntagged is a message of libfabric's that has no tag. Only a receive without one takes it.
const VariantUntagged Variant = "untagged"

// LibraryProviders is the key in Process.Libraries of the libfabric providers that carried the process's data.
const LibraryProviders = "libfabric provider"

// OFIArrival is one message in the buffer of a multi-receive.
var OFIArrival = newOperation("ofi.multi_receive", LayerOFI, KindMessage, VariantUntagged, FormBlocking, ReturnNothing, "")

// FabricEndpoint is an endpoint of libfabric's, with its aliases and contexts.
type FabricEndpoint struct {
	Handle   int64 `json:"handle"`
	Identity int64 `json:"identity"` // a digest of its address
}

// ParseFabricEndpoint reads the two numbers of a recorder's note. Those that it lacks are 0.
func ParseFabricEndpoint(note string) (endpoint FabricEndpoint) {
	handle, identity, _ := strings.Cut(note, " ")
	endpoint.Handle, _ = strconv.ParseInt(handle, 10, 64)
	endpoint.Identity, _ = strconv.ParseInt(identity, 10, 64)
	return endpoint
}

// ofiOperations is the table of libfabric 1.9 to 2.6. Only fi_fabric is a symbol. The event of a message has:
//
//   - Object: the Handle of its FabricEndpoint.
//   - RoleIdentity, for a send: that of the endpoint which it goes to, or 0.
//   - RoleMask, for a receive: the bits of the tag that must match.
//   - RoleOptions: its flags, or its endpoint's.
//   - RoleSize and no buffer, for a multi-receive. Any other that has no buffer is not modelled.
func ofiOperations() []*Operation {
	operations := []*Operation{OFIArrival}
	add := func(names string, kind Kind, variant Variant, form Form, signature string) {
		for name := range strings.FieldsSeq(names) {
			operations = append(operations, newOperation("fi_"+name, LayerOFI, kind, variant, form, ReturnCode, signature))
		}
	}
	const now, later, poll = FormBlocking, FormNonblocking, FormPoll
	add("fabric", KindInit, VariantPlain, now, "")
	add("domain av_open cq_open endpoint endpoint2 scalable_ep tx_context rx_context srx_context ep_bind enable", KindOpen, VariantPlain, now, "")
	add("av_remove close", KindClose, VariantPlain, now, "")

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
	message("senddata", later, "sendbuf nelems _ _ address ctx", "sendbuf nelems _ _ address longtag ctx")
	message("inject", now, "sendbuf nelems address", "sendbuf nelems address longtag")
	message("injectdata", now, "sendbuf nelems _ address", "sendbuf nelems _ address longtag")

	add("cq_read cq_sread", KindWait, VariantPlain, poll, "_ _ nelems")
	add("cq_readfrom cq_sreadfrom", KindWait, VariantPlain, poll, "_ _ nelems addressout")
	add("cq_readerr", KindWait, VariantPlain, poll, "")

	add(`read readv readmsg write writev writemsg inject_write writedata inject_writedata
		atomic atomicv atomicmsg inject_atomic fetch_atomic fetch_atomicv fetch_atomicmsg compare_atomic compare_atomicv compare_atomicmsg
		barrier barrier2 broadcast alltoall allreduce allgather reduce_scatter reduce scatter gather`, KindUnmodelled, VariantPlain, later, "ep")
	return operations
}
