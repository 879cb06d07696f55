package schema

import "strings"

// Events that stand for UCP's calls into the program.
var (
	// UCPCallback is a completion callback. The program's own code runs after it.
	UCPCallback = newOperation("ucp.callback", LayerUCP, KindCallback, VariantPlain, FormBlocking, ReturnNothing, "")
	// UCPArrival is UCP passing an active message to its handler. If the data has yet to be fetched, the event has no
	// destination, and the call that fetches the data has this event's Seq as its Handle.
	UCPArrival = newOperation("ucp.active_message", LayerUCP, KindMessage, VariantActive, FormBlocking, ReturnNothing, "")
)

type ucpTable []*Operation

// add appends one function for each of names. The signature ends in what it returns.
func (t *ucpTable) add(names string, kind Kind, variant Variant, form Form, signature string) {
	params, returns, _ := strings.Cut(signature, " -> ")
	for name := range strings.FieldsSeq(names) {
		*t = append(*t, newOperation("ucp_"+name, LayerUCP, kind, variant, form, Return(returns), params))
	}
}

// transfer appends the four forms of a put or a get.
func (t *ucpTable) transfer(variant Variant, signature string) {
	t.add(string(variant), KindAccess, variant, FormBlocking, signature+" -> status")
	t.add(string(variant)+"_nbi", KindAccess, variant, FormNonblocking, signature+" -> status")
	t.add(string(variant)+"_nb", KindAccess, variant, FormNonblocking, signature+" callback -> request")
	t.add(string(variant)+"_nbx", KindAccess, variant, FormNonblocking, signature+" params -> request")
}

// word appends the 32-bit and the 64-bit form of a blocking atomic.
func (t *ucpTable) word(name string, operator Operator, signature string) {
	for _, bits := range []string{"32", "64"} {
		t.add("atomic_"+name+bits, KindAccess, VariantAtomic, FormBlocking, signature)
		(*t)[len(*t)-1].Operator, (*t)[len(*t)-1].Element = operator, elementNamed("uint"+bits+"_t")
	}
}

func ucpOperations() []*Operation {
	const now, later, poll = FormBlocking, FormNonblocking, FormPoll
	t := ucpTable{UCPCallback, UCPArrival}
	t.add("init_version", KindInit, VariantPlain, now, "_ _ params _ handle -> status")
	t.add("cleanup", KindFinalize, VariantPlain, now, "_ -> nothing")
	t.add("worker_create", KindOpen, VariantWorker, now, "_ params handle -> status")
	t.add("worker_destroy", KindClose, VariantWorker, now, "worker -> nothing")
	t.add("ep_create", KindOpen, VariantEndpoint, now, "worker params handle -> status")
	t.add("listener_create", KindOpen, VariantPlain, now, "worker params handle -> status")
	t.add("ep_rkey_unpack", KindOpen, VariantKey, now, "ep _ handle -> status")
	t.add("rkey_ptr", KindShare, VariantPlain, now, "rkey target addressout -> status")
	t.add("mem_map", KindAttach, VariantPlain, now, "_ params handle -> status")
	t.add("mem_unmap", KindDetach, VariantPlain, now, "_ address -> status")

	t.add("tag_send_nbx", KindMessage, VariantPlain, later, "ep sendbuf nelems longtag params -> request")
	t.add("tag_send_nb", KindMessage, VariantPlain, later, "ep sendbuf nelems datatype longtag callback -> request")
	t.add("tag_send_nbr", KindMessage, VariantPlain, later, "ep sendbuf nelems datatype longtag request -> status")
	t.add("tag_send_sync_nbx", KindMessage, VariantSynchronous, later, "ep sendbuf nelems longtag params -> request")
	t.add("tag_send_sync_nb", KindMessage, VariantSynchronous, later, "ep sendbuf nelems datatype longtag callback -> request")
	t.add("tag_recv_nbx", KindMessage, VariantPlain, later, "worker recvbuf nelems longsourcetag mask params -> request")
	t.add("tag_recv_nb", KindMessage, VariantPlain, later, "worker recvbuf nelems datatype longsourcetag mask callback -> request")
	t.add("tag_recv_nbr", KindMessage, VariantPlain, later, "worker recvbuf nelems datatype longsourcetag mask request -> status")
	t.add("tag_probe_nb", KindProbe, VariantPlain, poll, "worker longsourcetag mask flags status -> answer")
	t.add("tag_msg_recv_nbx", KindMessage, VariantPlain, later, "worker recvbuf nelems message params -> request")
	t.add("tag_msg_recv_nb", KindMessage, VariantPlain, later, "worker recvbuf nelems datatype message callback -> request")

	t.add("worker_set_am_recv_handler", KindOpen, VariantHandler, now, "worker params -> status")
	t.add("worker_set_am_handler", KindOpen, VariantHandler, now, "worker id callback value flags -> status")
	t.add("am_send_nbx", KindMessage, VariantActive, later, "ep id header size sendbuf nelems params -> request")
	t.add("am_send_nb", KindMessage, VariantActive, later, "ep id sendbuf nelems datatype callback flags -> request")
	t.add("am_recv_data_nbx", KindMessage, VariantActive, later, "worker message recvbuf nelems params -> request")

	t.add("stream_send_nbx", KindMessage, VariantStream, later, "ep sendbuf nelems params -> request")
	t.add("stream_send_nb", KindMessage, VariantStream, later, "ep sendbuf nelems datatype callback flags -> request")
	t.add("stream_recv_nbx", KindMessage, VariantStream, later, "ep recvbuf nelems lengthout params -> request")
	t.add("stream_recv_nb", KindMessage, VariantStream, later, "ep recvbuf nelems datatype callback lengthout flags -> request")
	t.add("stream_recv_data_nb", KindMessage, VariantStream, now, "ep lengthout -> answer")

	t.transfer(VariantPut, "ep sendbuf nelems target rkey")
	t.transfer(VariantGet, "ep recvbuf nelems target rkey")
	t.add("atomic_op_nbx", KindAccess, VariantAtomic, later, "ep opcode sendbuf nelems target rkey params -> request")
	t.add("atomic_post", KindAccess, VariantAtomic, now, "ep opcode value size target rkey -> status")
	t.add("atomic_fetch_nb", KindAccess, VariantAtomic, later, "ep opcode value recvbuf size target rkey callback -> request")
	t.word("add", OperatorSum, "ep value target rkey -> status")
	t.word("fadd", OperatorSum, "ep value target rkey recvbuf -> status")
	t.word("swap", OperatorReplace, "ep value target rkey recvbuf -> status")
	t.word("cswap", OperatorCompareSwap, "ep cond value target rkey recvbuf -> status")

	for _, scope := range []string{"ep", "worker"} {
		t.add(scope+"_flush", KindSync, VariantFlush, now, scope+" -> status")
		t.add(scope+"_flush_nb", KindSync, VariantFlush, later, scope+" flags callback -> request")
		t.add(scope+"_flush_nbx", KindSync, VariantFlush, later, scope+" params -> request")
	}
	t.add("worker_fence", KindSync, VariantOrder, now, "worker -> status")
	t.add("ep_close_nbx", KindSync, VariantClose, later, "ep params -> request")
	t.add("ep_close_nb", KindSync, VariantClose, later, "ep flags -> request")
	t.add("disconnect_nb", KindSync, VariantClose, later, "ep -> request")
	t.add("ep_destroy", KindSync, VariantClose, now, "ep -> nothing")

	t.add("worker_progress", KindProgress, VariantPlain, poll, "worker -> answer")
	t.add("request_check_status", KindWait, VariantPlain, poll, "request -> status")
	t.add("request_is_completed", KindWait, VariantPlain, poll, "request -> answer")
	t.add("request_test tag_recv_request_test", KindWait, VariantPlain, poll, "request status -> status")
	t.add("stream_recv_request_test", KindWait, VariantPlain, poll, "request lengthout -> status")
	t.add("request_cancel", KindCancel, VariantPlain, now, "worker request -> nothing")
	t.add("request_free", KindFreeRequest, VariantPlain, now, "request -> nothing")
	t.add("request_release", KindFreeRequest, VariantBackground, now, "request -> nothing")
	return t
}
