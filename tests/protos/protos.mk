# The tests read pprof and Prometheus's protobuf with protobuf-c, which shares no code with our writer.

PROTO_READERS := $(addprefix $(BUILD)/tests/unit/,test_exemplars test_pull)
PROTO_HEADERS := $(patsubst %.proto,$(BUILD)/%.pb-c.h,$(wildcard tests/protos/*.proto))

$(PROTO_READERS:%=%.o) $(PROTO_READERS:$(BUILD)/%=$(BUILD)/tidy/%.c.ok): $(PROTO_HEADERS)
$(PROTO_READERS): $(PROTO_HEADERS:.h=.o)
$(PROTO_READERS): LDLIBS += -lprotobuf-c

$(BUILD)/%.pb-c.o: $(BUILD)/%.pb-c.c
	@$(CC) -I$(BUILD) $(SANITIZER_FLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/%.pb-c.c $(BUILD)/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	@echo "PROTO $<"
	@protoc-c --c_out=$(BUILD) $<
