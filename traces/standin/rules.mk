# Stand-ins for HIP and rocSHMEM, for tests on a machine without an AMD GPU. See traces/standin/README.md.

STAND_IN := build/standin
STAND_IN_FLAGS := -std=c++17 -O1 -g1 -fPIC -Wall -Wextra -Werror -Itraces/standin/include
STAND_IN_HEADERS := $(wildcard traces/standin/include/*/* traces/standin/*/*.hpp)
stand_in_objects = $(patsubst traces/standin/%.cpp,$(STAND_IN)/objects/%.o,$(wildcard traces/standin/$(1)/*.cpp))

.PHONY: hip-stand-in stand-ins
hip-stand-in: $(STAND_IN)/libamdhip64.so
stand-ins: hip-stand-in $(addprefix $(STAND_IN)/,librocprofiler-register.so static/librocshmem.a shared/librocshmem.so)

$(STAND_IN)/objects/%.o: traces/standin/%.cpp $(STAND_IN_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(STAND_IN_FLAGS) -c $< -o $@

$(STAND_IN)/libamdhip64.so: $(call stand_in_objects,hip) traces/standin/hip/exports.map
	$(CXX) -shared -pthread -Wl,-Bsymbolic,-soname,$(@F).6,--version-script,$(filter %.map,$^) $(filter %.o,$^) -o $@.6
	ln -sf $(@F).6 $@

$(STAND_IN)/librocprofiler-register.so: traces/standin/register/register.c
	@mkdir -p $(@D)
	$(CC) -shared -fPIC -Wl,-soname,$(@F).0 $< -o $@.0
	ln -sf $(@F).0 $@

$(STAND_IN)/static/librocshmem.a: $(call stand_in_objects,rocshmem)
	@mkdir -p $(@D)
	$(AR) rcs $@ $^

$(STAND_IN)/shared/librocshmem.so: $(call stand_in_objects,rocshmem) $(addprefix $(STAND_IN)/,libamdhip64.so librocprofiler-register.so)
	@mkdir -p $(@D)
	$(CXX) -shared $(filter %.o,$^) -L$(STAND_IN) -lamdhip64 -lrocprofiler-register -Wl,-rpath,'$$ORIGIN/..' -o $@

# It has the recorder's kernels with it, since no program of its own would bring them.
$(STAND_IN)/librccl.so: $(call stand_in_objects,rccl) $(STAND_IN)/libamdhip64.so build/gpu/libstand_in_kernel.so
	$(CXX) -shared -pthread $(filter %.o,$^) -Wl,-soname,$(@F).1,--no-as-needed $(CURDIR)/build/gpu/libstand_in_kernel.so \
		-L$(STAND_IN) -lamdhip64 -Wl,-rpath,'$$ORIGIN' -o $@.1
	ln -sf $(@F).1 $@

# The same with the symbols of rocSHMEM 2.
$(STAND_IN)/objects/rocshmem/host2.o: traces/standin/rocshmem/host.cpp $(STAND_IN_HEADERS)
	@mkdir -p $(@D)
	$(CXX) $(STAND_IN_FLAGS) -O0 -DROCSHMEM_STAND_IN_2 -c $< -o $@

$(STAND_IN)/libfaulty-nvshmem.so: $(call stand_in_objects,faults)
	$(CXX) -shared $^ -o $@

# The stand-in's kernels are host functions, and the header is told to treat them as kernels.
$(STAND_IN)/shared_atomics: traces/standin/programs/shared_atomics.cpp $(wildcard capture/atomics/*.h) $(STAND_IN)/libamdhip64.so
	$(CXX) $(STAND_IN_FLAGS) -O1 -D__HIPCC__ -include capture/atomics/verbatim_atomics.h $< -pthread \
		-L$(STAND_IN) -lamdhip64 -Wl,-rpath,'$$ORIGIN' -o $@

# The same programs for a real NVIDIA GPU; on_gpu.sh runs them.
NVCC ?= nvcc
NVIDIA_FLAGS ?= -arch=sm_90 -O2 -g

.PHONY: nvidia-programs
nvidia-programs: $(STAND_IN)/nvidia/shared_atomics $(if $(NVSHMEM_HOME),$(STAND_IN)/nvidia/on_stream $(STAND_IN)/libfaulty-nvshmem.so)

$(STAND_IN)/nvidia/shared_atomics: traces/standin/programs/shared_atomics.cpp $(STAND_IN_HEADERS) $(wildcard capture/atomics/*.h)
	@mkdir -p $(@D)
	$(NVCC) $(NVIDIA_FLAGS) -include capture/atomics/verbatim_atomics.h -x cu $< -o $@

$(STAND_IN)/nvidia/on_stream: traces/standin/programs/on_stream.cpp $(STAND_IN_HEADERS)
	@mkdir -p $(@D)
	$(NVCC) $(NVIDIA_FLAGS) -rdc=true -I$(NVSHMEM_HOME)/include -x cu $< -L$(NVSHMEM_HOME)/lib -lnvshmem_device \
		-Xlinker -l:libnvshmem_host.so.3,--allow-shlib-undefined -o $@

STAND_IN_SOURCES := $(filter-out %.def,$(STAND_IN_HEADERS)) $(wildcard traces/standin/*/*.cpp traces/standin/*/*.c)

.PHONY: lint-stand-ins format-stand-ins
lint: lint-stand-ins
lint-stand-ins:
	@scripts/install lint
	clang-format --dry-run -Werror $(STAND_IN_SOURCES)

format: format-stand-ins
format-stand-ins:
	clang-format -i $(STAND_IN_SOURCES)
