package schema

import "strings"

// mpiOperations is MPI's part of the table: one line for each function or family of functions.
func mpiOperations() []*Operation {
	var t mpiTable
	t.lifecycle()
	t.messages()
	t.requests()
	t.collectives()
	t.communicators()
	t.datatypes()
	t.windows()
	t.files()
	t.queries()
	t.unmodelled()
	return t
}

const (
	send   = "sendbuf sendcount sendtype "
	recv   = "recvbuf recvcount recvtype "
	target = "peer displacement targetcount targettype "
	reduce = "sendbuf recvbuf recvcount recvtype op "
	sendv  = "sendbuf sendcounts senddispls sendtype "
	recvv  = "recvbuf recvcounts recvdispls recvtype "
)

func (t *mpiTable) lifecycle() {
	t.add("Init", KindInit, VariantPlain, "_ _")
	t.add("Init_thread", KindInit, VariantPlain, "_ _ _ _")
	t.add("Session_init", KindInit, VariantSession, "info _ _")
	t.add("Finalize", KindFinalize, VariantPlain, "")
	t.add("Session_finalize", KindFinalize, VariantSession, "_")
	t.add("Abort", KindAbort, VariantPlain, "comm code")
	t.add("Alloc_mem", KindAllocate, VariantPlain, "size info addressout")
	t.add("Free_mem", KindFree, VariantPlain, "address")
}

func (t *mpiTable) messages() {
	t.family("Send Bsend Rsend", KindMessage, VariantPlain, send+"peer tag comm", "", "request")
	t.family("Ssend", KindMessage, VariantSynchronous, send+"peer tag comm", "", "request")
	t.family("Recv", KindMessage, VariantPlain, recv+"source sourcetag comm", "status", "request")
	t.family("Sendrecv", KindMessage, VariantPlain, send+"peer tag "+recv+"source sourcetag comm", "status", "")
	t.family("Sendrecv_replace", KindMessage, VariantReplace, recv+"peer tag source sourcetag comm", "status", "")
	t.family("Mrecv", KindMessage, VariantPlain, recv+"message", "status", "")
	t.add("Probe", KindProbe, VariantPlain, "source sourcetag comm status")
	t.add("Iprobe", KindProbe, VariantPlain, "source sourcetag comm flag status")
	t.add("Mprobe", KindClaim, VariantPlain, "source sourcetag comm message status")
	t.add("Improbe", KindClaim, VariantPlain, "source sourcetag comm flag message status")
	t.add("Psend_init", KindPartitioned, VariantPlain, "sendbuf partitions partitionsize sendtype peer tag comm info request")
	t.add("Precv_init", KindPartitioned, VariantPlain, "recvbuf partitions partitionsize recvtype source sourcetag comm info request")
	t.add("Pready", KindReady, VariantPlain, "first request")
	t.add("Pready_range", KindReady, VariantPlain, "first last request")
	t.add("Pready_list", KindReady, VariantPlain, "n ready request")
	t.large("Pack", KindLocal, VariantPack, send+"recvbuf recvcount position comm")
	t.large("Unpack", KindLocal, VariantUnpack, "sendbuf sendcount position "+recv+"comm")
	t.large("Reduce_local", KindLocal, VariantReduce, reduce)
	t.large("Pack_external", KindConvert, VariantPack, "datarep "+send+"recvbuf size position")
	t.large("Unpack_external", KindConvert, VariantUnpack, "datarep sendbuf size position "+recv)
	t.large("Op_create", KindCreateOperator, VariantPlain, "callback flags handle")
}

func (t *mpiTable) requests() {
	t.add("Wait", KindWait, VariantPlain, "requests status")
	t.add("Waitall", KindWait, VariantPlain, "n requests statuses")
	t.add("Waitany", KindWait, VariantPlain, "n requests index status")
	t.add("Waitsome", KindWait, VariantPlain, "n requests outcount indices statuses")
	t.add("Test", KindWait, VariantPlain, "requests flag status")
	t.add("Testall", KindWait, VariantPlain, "n requests flag statuses")
	t.add("Testany", KindWait, VariantPlain, "n requests index flag status")
	t.add("Testsome", KindWait, VariantPlain, "n requests outcount indices statuses").Form = FormPoll
	t.add("Request_get_status", KindWait, VariantPeek, "request flag status")
	t.add("Request_get_status_all", KindWait, VariantPeek, "n requests flag statuses")
	t.add("Request_get_status_any", KindWait, VariantPeek, "n requests index flag status")
	t.add("Request_get_status_some", KindWait, VariantPeek, "n requests outcount indices statuses").Form = FormPoll
	t.add("Start", KindStart, VariantPlain, "requests")
	t.add("Startall", KindStart, VariantPlain, "n requests")
	t.add("Cancel", KindCancel, VariantPlain, "requests")
	t.add("Request_free", KindFreeRequest, VariantPlain, "requests")
}

func (t *mpiTable) collectives() {
	t.collective("Barrier", VariantBarrier, "comm")
	t.collective("Bcast", VariantBroadcast, recv+"root comm")
	t.collective("Gather", VariantGather, send+recv+"root comm")
	t.collective("Gatherv", VariantGather, send+recvv+"root comm")
	t.collective("Scatter", VariantScatter, send+recv+"root comm")
	t.collective("Scatterv", VariantScatter, sendv+recv+"root comm")
	t.collective("Allgather", VariantAllgather, send+recv+"comm")
	t.collective("Allgatherv", VariantAllgather, send+recvv+"comm")
	t.collective("Alltoall", VariantAlltoall, send+recv+"comm")
	t.collective("Alltoallv", VariantAlltoall, sendv+recvv+"comm")
	t.collective("Alltoallw", VariantAlltoall, "sendbuf sendcounts senddispls sendtypes recvbuf recvcounts recvdispls recvtypes comm")
	t.collective("Neighbor_allgather", VariantNeighborAllgather, send+recv+"comm")
	t.collective("Neighbor_allgatherv", VariantNeighborAllgather, send+recvv+"comm")
	t.collective("Neighbor_alltoall", VariantNeighborAlltoall, send+recv+"comm")
	t.collective("Neighbor_alltoallv", VariantNeighborAlltoall, sendv+recvv+"comm")
	t.collective("Neighbor_alltoallw", VariantNeighborAlltoall, "sendbuf sendcounts sendoffsets sendtypes recvbuf recvcounts recvoffsets recvtypes comm")
	t.collective("Reduce", VariantReduce, reduce+"root comm")
	t.collective("Allreduce", VariantAllreduce, reduce+"comm")
	t.collective("Reduce_scatter", VariantReduceScatter, "sendbuf recvbuf shares recvtype op comm")
	t.collective("Reduce_scatter_block", VariantReduceScatter, reduce+"comm")
	t.collective("Scan", VariantScan, reduce+"comm")
	t.collective("Exscan", VariantExscan, reduce+"comm")
}

func (t *mpiTable) communicators() {
	t.add("Comm_dup", KindCreateComm, VariantDuplicate, "comm handle")
	t.add("Comm_dup_with_info", KindCreateComm, VariantDuplicate, "comm info handle")
	t.add("Comm_idup", KindCreateComm, VariantDuplicate, "comm handle request")
	t.add("Comm_idup_with_info", KindCreateComm, VariantDuplicate, "comm info handle request")
	t.add("Comm_create", KindCreateComm, VariantPlain, "comm group handle")
	t.add("Comm_create_group", KindCreateComm, VariantPlain, "comm group tag handle")
	t.add("Comm_create_from_group", KindCreateComm, VariantBridge, "group _ info _ handle")
	t.add("Comm_split", KindCreateComm, VariantPlain, "comm color key handle")
	t.add("Comm_split_type", KindCreateComm, VariantPlain, "comm color key info handle")
	t.add("Intercomm_create", KindCreateComm, VariantBridge, "comm first _ last tag handle")
	t.add("Intercomm_create_from_groups", KindCreateComm, VariantBridge, "group first _ last _ info _ handle")
	t.add("Intercomm_merge", KindCreateComm, VariantPlain, "comm key handle")
	t.add("Cart_create", KindCreateComm, VariantCartesian, "comm n dims periods _ handle")
	t.add("Cart_sub", KindCreateComm, VariantSubgrid, "comm remain handle")
	t.add("Graph_create", KindCreateComm, VariantGraph, "comm n ends destinations _ handle")
	t.add("Dist_graph_create_adjacent", KindCreateComm, VariantAdjacent, "comm n sources _ outdegree destinations _ info _ handle")
	t.add("Dist_graph_create", KindCreateComm, VariantDistGraph, "comm _ _ _ _ _ info _ handle")
	t.add("Comm_spawn", KindCreateComm, VariantBridge, "_ _ _ info root comm handle _")
	t.add("Comm_spawn_multiple", KindCreateComm, VariantBridge, "_ _ _ _ _ root comm handle _")
	t.add("Comm_accept Comm_connect", KindCreateComm, VariantBridge, "_ info root comm handle")
	t.add("Comm_join", KindCreateComm, VariantBridge, "_ handle")
	t.add("Comm_set_info", KindSetInfo, VariantPlain, "comm info")
	t.add("Comm_free Comm_disconnect", KindFreeComm, VariantPlain, "handle")
}

func (t *mpiTable) datatypes() {
	t.add("Type_dup", KindCreateType, VariantDuplicate, "oldtype handle")
	t.large("Type_contiguous", KindCreateType, VariantBlocks, "blocklength oldtype handle")
	t.large("Type_vector", KindCreateType, VariantBlocks, "count blocklength stride oldtype handle")
	t.large("Type_create_hvector", KindCreateType, VariantBytes, "count blocklength bytestride oldtype handle")
	t.large("Type_indexed", KindCreateType, VariantBlocks, "length blocklengths offsets oldtype handle")
	t.large("Type_create_hindexed", KindCreateType, VariantBytes, "length blocklengths byteoffsets oldtype handle")
	t.large("Type_create_indexed_block", KindCreateType, VariantBlocks, "length blocklength offsets oldtype handle")
	t.large("Type_create_hindexed_block", KindCreateType, VariantBytes, "length blocklength byteoffsets oldtype handle")
	t.large("Type_create_struct", KindCreateType, VariantBytes, "length blocklengths byteoffsets oldtypes handle")
	t.large("Type_create_resized", KindCreateType, VariantResized, "oldtype lowerbound extent handle")
	t.large("Type_create_subarray", KindCreateType, VariantSubarray, "n sizes subsizes starts order oldtype handle")
	t.large("Type_create_darray", KindCreateType, VariantDarray, "partitions rank n sizes distributions dargs dims order oldtype handle")
	t.add("Type_hvector", KindCreateType, VariantBytes, "count blocklength bytestride oldtype handle")
	t.add("Type_hindexed", KindCreateType, VariantBytes, "length blocklengths byteoffsets oldtype handle")
	t.add("Type_struct", KindCreateType, VariantBytes, "length blocklengths byteoffsets oldtypes handle")
	t.add("Type_create_f90_integer", KindCreateType, VariantInteger, "_ handle")
	t.add("Type_create_f90_real", KindCreateType, VariantReal, "_ _ handle")
	t.add("Type_create_f90_complex", KindCreateType, VariantComplex, "_ _ handle")
	t.add("Type_free", KindFreeType, VariantPlain, "handle")
	t.add("Type_get_contents", KindShareType, VariantPlain, "oldtype _ _ _ _ _ handle")
	t.add("Type_get_contents_c", KindShareType, VariantPlain, "oldtype _ _ _ _ _ _ _ handle")
}

func (t *mpiTable) windows() {
	t.large("Win_create", KindCreateWindow, VariantPlain, "address size unit info comm handle")
	t.large("Win_allocate", KindCreateWindow, VariantPlain, "size unit info comm addressout handle")
	t.large("Win_allocate_shared", KindCreateWindow, VariantShared, "size unit info comm addressout handle")
	t.add("Win_create_dynamic", KindCreateWindow, VariantDynamic, "info comm handle")
	t.add("Win_attach", KindAttach, VariantPlain, "win address size")
	t.add("Win_detach", KindDetach, VariantPlain, "win address")
	t.add("Win_set_info", KindSetInfo, VariantPlain, "win info")
	t.add("Win_free", KindFreeWindow, VariantPlain, "handle")

	t.access("Put", VariantPut, send+target+"win")
	t.access("Get", VariantGet, recv+target+"win")
	t.access("Accumulate", VariantAtomic, send+target+"op win")
	t.access("Get_accumulate", VariantAtomic, send+recv+target+"op win")
	t.add("Fetch_and_op", KindAccess, VariantAtomic, "sendbuf recvbuf targettype peer displacement op win")
	t.add("Compare_and_swap", KindAccess, VariantAtomic, "sendbuf compare recvbuf targettype peer displacement win")

	t.add("Win_fence", KindSync, VariantFence, "assert win")
	t.add("Win_post", KindSync, VariantPost, "group assert win")
	t.add("Win_start", KindSync, VariantStart, "group assert win")
	t.add("Win_complete", KindSync, VariantComplete, "win")
	t.add("Win_wait", KindSync, VariantWait, "win")
	t.add("Win_test", KindSync, VariantWait, "win flag")
	t.add("Win_lock", KindSync, VariantLock, "locktype peer assert win")
	t.add("Win_lock_all", KindSync, VariantLock, "assert win")
	t.add("Win_unlock", KindSync, VariantUnlock, "peer win")
	t.add("Win_unlock_all", KindSync, VariantUnlock, "win")
	t.add("Win_flush", KindSync, VariantFlush, "peer win")
	t.add("Win_flush_all", KindSync, VariantFlush, "win")
	t.add("Win_flush_local", KindSync, VariantFlushLocal, "peer win")
	t.add("Win_flush_local_all", KindSync, VariantFlushLocal, "win")
	t.add("Win_sync", KindSync, VariantSync, "win")
}

func (t *mpiTable) files() {
	*t = append(*t, DefineFile)
	t.add("File_open", KindOpenFile, VariantPlain, "comm path amode info handle")
	t.add("File_close", KindFileControl, VariantCloseFile, "handle")
	t.add("File_delete", KindFileControl, VariantDeleteFile, "path info")
	t.add("File_sync", KindFileControl, VariantSyncFile, "file")
	t.add("File_set_view", KindFileControl, VariantSetView, "file displacement oldtype targettype datarep info")
	t.add("File_set_size", KindFileControl, VariantSetSize, "file size")
	t.add("File_preallocate", KindFileControl, VariantPreallocate, "file size")
	t.add("File_set_atomicity", KindFileControl, VariantSetAtomicity, "file flags")
	t.add("File_set_info", KindFileControl, VariantPlain, "file info")
	t.add("File_seek", KindFileControl, VariantSeek, "file displacement whence")
	t.add("File_seek_shared", KindFileControl, VariantSeekShared, "file displacement whence")
	t.add("File_get_size", KindFileControl, VariantGetSize, "file answer")
	t.add("File_get_position", KindFileControl, VariantPosition, "file answer")
	t.add("File_get_position_shared", KindFileControl, VariantSharedPosition, "file answer")
	t.add("File_get_byte_offset", KindFileControl, VariantByteOffset, "file displacement answer")
	t.fileAccesses("read", recv)
	t.fileAccesses("write", send)
}

func (t *mpiTable) queries() {
	t.query("Type_size", VariantGetSize, "oldtype answer")
	t.query("Type_get_extent", VariantBounds, "oldtype answer _")
	t.query("Type_get_true_extent", VariantTrueBounds, "oldtype answer _")
	t.query("Get_elements", VariantElements, "status oldtype answer")
	t.large("Get_count", KindQuery, VariantItems, "status oldtype answer")
	t.large("Pack_external_size", KindQuery, VariantPack, "datarep count oldtype answer")
}

func (t *mpiTable) unmodelled() {
	opaque := func(count int) string { return strings.Repeat("_ ", count) }
	t.large("Buffer_attach", KindUnmodelled, VariantBackground, opaque(2))
	t.large("Comm_attach_buffer Session_attach_buffer", KindUnmodelled, VariantBackground, opaque(3))
	t.add("Grequest_start", KindUnmodelled, VariantBackground, opaque(5))
}
