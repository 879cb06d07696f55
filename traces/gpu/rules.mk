DEVICE := capture/recorder/device

build/objects/$(DEVICE)/cuda.o: $(wildcard $(DEVICE)/*.ptx)
build/objects/$(DEVICE)/hip.o: $(wildcard $(DEVICE)/*.hip)
build/objects/$(DEVICE)/hooks.o: $(DEVICE)/hooks.def
build/objects/$(DEVICE)/names.o: $(DEVICE)/harmless.def

# The PTX is committed, so that building verbatim needs no GPU compiler.
PTX_FOLDER := $(DEVICE)
.PHONY: ptx
ptx:
	for kernel in digest_kernel reading_kernel; do \
		clang-15 -x cuda -std=c++17 --cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_60 \
			-Xclang -target-feature -Xclang +ptx60 -O3 -S -include $(DEVICE)/kernel_common.hip -include $(DEVICE)/reading_request.h \
			$(DEVICE)/$$kernel.hip -o $(PTX_FOLDER)/$$kernel.ptx || exit; \
	done

# For the tests on the HIP stand-in.

GPU := traces/gpu
GPU_FLAGS := -g -O1 -Wall -Wextra -Werror -D_GNU_SOURCE -ffile-prefix-map=$(CURDIR)/=
ON_STAND_IN := -Itraces/standin/include -Lbuild/standin -lamdhip64 -Wl,-rpath,$(CURDIR)/build/standin
RECORDER_HEADERS := -Ibuild/generated -iquote capture

# It leaves out the MPI wrappers, which nothing in it refers to.
build/gpu/librecorder.a: lib/libverbatim.so
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $(OBJECTS)

build/gpu/libaware_mpi.so: $(GPU)/layers/aware_mpi.c
	@mkdir -p $(@D)
	$(CC) $(GPU_FLAGS) -shared -fPIC $< -o $@

build/gpu/stand_in_threads.o: $(GPU)/layers/stand_in_threads.cpp $(wildcard $(DEVICE)/*.hip) $(DEVICE)/reading_request.h
	@mkdir -p $(@D)
	$(CXX) $(GPU_FLAGS) -std=gnu++17 -Wno-attributes -Wno-unknown-pragmas -fcf-protection=none -fno-strict-aliasing \
		-iquote capture -Itraces/standin/include -fPIC -c $< -o $@

build/gpu/libstand_in_kernel.so: $(GPU)/layers/stand_in_kernel.c capture/digest.c build/gpu/stand_in_threads.o build/standin/libamdhip64.so
	$(CC) $(GPU_FLAGS) -O2 -std=gnu2x -iquote capture -shared -fPIC $(filter %.c %.o,$^) $(ON_STAND_IN) -lstdc++ -o $@

build/gpu/captures: $(GPU)/programs/captures.c build/gpu/librecorder.a build/gpu/libstand_in_kernel.so
	$(CC) $(GPU_FLAGS) $(RECORDER_HEADERS) $< build/objects/$(DEVICE)/hooks.o build/gpu/librecorder.a \
		-Wl,--no-as-needed $(CURDIR)/build/gpu/libstand_in_kernel.so $(ON_STAND_IN) -pthread -o $@

build/gpu/classify build/gpu/time_slicing: build/gpu/%: $(GPU)/programs/%.c build/gpu/librecorder.a
	$(CC) $(GPU_FLAGS) $(RECORDER_HEADERS) $^ -pthread -o $@

build/gpu/libcuda.so.1: $(GPU)/layers/stand_in_driver.c
	@mkdir -p $(@D)
	$(CC) $(GPU_FLAGS) -shared -fPIC -Wl,-Bsymbolic $< -o $@

build/gpu/cuda_lookups: $(GPU)/programs/cuda_lookups.c build/gpu/librecorder.a build/gpu/libcuda.so.1
	$(CC) $(GPU_FLAGS) $(RECORDER_HEADERS) $< build/gpu/librecorder.a -pthread -o $@

.PHONY: gpu-stand-in-tests
gpu-stand-in-tests: $(addprefix build/gpu/,libaware_mpi.so captures classify time_slicing cuda_lookups)

# For a host with an NVIDIA GPU: build/gpu/bundle.tar.xz needs neither Go nor a compiler there.

CUDA ?= /usr/local/cuda
CUDA_MPI ?= /usr
CUDA_ARCH ?= sm_90
BUNDLE := build/gpu/verbatim-gpu
NVCC := $(CUDA)/bin/nvcc -ccbin $(CXX) -arch=$(CUDA_ARCH) -O2 -g -Xcompiler -ffile-prefix-map=$(CURDIR)/= \
	-I$(GPU)/cuda -Itraces/programs -I$(CUDA_MPI)/include
WITH_MPI := -L$(CUDA_MPI)/lib -lmpi -Xlinker -rpath-link=$(CUDA_MPI)/lib
SCENARIO := build/gpu/driver.o build/gpu/scenario.o
GPU_PROGRAMS := $(addprefix $(BUNDLE)/,gpu_put_completes_late hiding_reads gpu_buffers gpu_work \
	ucp_memory captures captures_shared_runtime digest_benchmark halo_benchmark libdrop_offsets.so)

$(GPU_PROGRAMS) $(SCENARIO): | $(BUNDLE)/bin
$(BUNDLE)/bin:
	mkdir -p $@ $(BUNDLE)/lib

$(SCENARIO): build/gpu/%.o: traces/programs/%.c
	$(NVCC) -c $< -o $@
$(BUNDLE)/gpu_put_completes_late: traces/real-bugs/gpu_put_completes_late.cu
	$(NVCC) $< $(WITH_MPI) -o $@
$(BUNDLE)/hiding_reads $(BUNDLE)/halo_benchmark: $(BUNDLE)/%: $(GPU)/programs/%.cu
	$(NVCC) $< $(WITH_MPI) -o $@
$(BUNDLE)/gpu_%: $(GPU)/programs/gpu_%.cpp $(GPU)/programs/array.hpp $(SCENARIO)
	$(NVCC) -x cu -c $< -o build/gpu/$(@F).o
	$(NVCC) build/gpu/$(@F).o $(SCENARIO) $(WITH_MPI) -o $@
$(BUNDLE)/ucp_memory: $(GPU)/programs/ucp_memory.c traces/programs/ucp/peers.c build/gpu/driver.o
	$(NVCC) -D_GNU_SOURCE $^ $(filter-out -lmpi,$(WITH_MPI)) -lucp -lucs -o $@
$(BUNDLE)/libdrop_offsets.so: $(GPU)/layers/drop_offsets.c
	$(NVCC) -shared -Xcompiler -fPIC -cudart none $< -lcuda -o $@
$(BUNDLE)/digest_benchmark: $(GPU)/programs/digest_benchmark.cu build/gpu/librecorder.a
	$(NVCC) $^ -o $@
$(BUNDLE)/captures $(BUNDLE)/captures_shared_runtime: $(GPU)/programs/captures.c build/gpu/librecorder.a
	$(NVCC) -D_GNU_SOURCE -Ibuild/generated -Icapture $< build/objects/$(DEVICE)/hooks.o build/gpu/librecorder.a \
		-cudart $(if $(findstring shared,$(@F)),shared,static) -o $@

.PHONY: gpu-bundle
gpu-bundle: all $(GPU_PROGRAMS)
	strip bin/verbatim -o $(BUNDLE)/bin/verbatim
	strip --strip-debug lib/libverbatim.so -o $(BUNDLE)/lib/libverbatim.so
	cp lib/verbatim-sweep lib/verbatim-guard lib/verbatim-start lib/verbatim-sentinel $(BUNDLE)/lib
	go test -c -trimpath -ldflags=-s -o $(BUNDLE)/gpu.test ./$(GPU)
	cp $(GPU)/run.sh $(BUNDLE)
	tar -C build/gpu -cf - verbatim-gpu | xz -1 > build/gpu/bundle.tar.xz
