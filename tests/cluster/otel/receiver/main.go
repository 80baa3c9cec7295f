// receiver ADDRESS runs the Collector's own OTLP receiver, and prints each profile as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

type object = map[string]any

type tables struct{ pprofile.ProfilesDictionary }

func (t tables) text(index int32) string { return t.StringTable().At(int(index)) }

func (t tables) attributes(indices pcommon.Int32Slice) object {
	all := object{}
	for _, index := range indices.All() {
		attribute := t.AttributeTable().At(int(index))
		all[t.text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
	}
	return all
}

// Returns a line for each function, the leaf first.
func (t tables) stack(index int32) (lines []object) {
	for _, index := range t.StackTable().At(int(index)).LocationIndices().All() {
		location := t.LocationTable().At(int(index))
		mapping := t.MappingTable().At(int(location.MappingIndex()))
		for _, line := range location.Lines().All() {
			function := t.FunctionTable().At(int(line.FunctionIndex()))
			lines = append(lines, object{
				"function": t.text(function.NameStrindex()),
				"file":     t.text(function.FilenameStrindex()),
				"line":     line.Line(),
				"mapping":  t.text(mapping.FilenameStrindex()),
				"build":    t.attributes(mapping.AttributeIndices()),
				"frame":    t.attributes(location.AttributeIndices()),
			})
		}
	}
	return lines
}

func (t tables) profile(resource pcommon.Resource, profile pprofile.Profile) object {
	var samples []object
	for _, sample := range profile.Samples().All() {
		link := t.LinkTable().At(int(sample.LinkIndex()))
		samples = append(samples, object{
			"stack":      t.stack(sample.StackIndex()),
			"attributes": t.attributes(sample.AttributeIndices()),
			"values":     sample.Values().AsRaw(),
			"trace_id":   link.TraceID().String(),
			"span_id":    link.SpanID().String(),
		})
	}
	return object{
		"id":       profile.ProfileID().String(),
		"resource": resource.Attributes().AsRaw(),
		"type":     t.text(profile.SampleType().TypeStrindex()),
		"unit":     t.text(profile.SampleType().UnitStrindex()),
		"period":   profile.Period(),
		"start":    uint64(profile.Time()),
		"end":      uint64(profile.Time()) + profile.DurationNano(),
		"samples":  samples,
	}
}

var printing sync.Mutex

func show(_ context.Context, profiles pprofile.Profiles) error {
	printing.Lock()
	defer printing.Unlock()
	for _, resource := range profiles.ResourceProfiles().All() {
		for _, scope := range resource.ScopeProfiles().All() {
			for _, profile := range scope.Profiles().All() {
				shown := tables{profiles.Dictionary()}.profile(resource.Resource(), profile)
				check(json.NewEncoder(os.Stdout).Encode(shown))
			}
		}
	}
	return nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	factory := otlpreceiver.NewFactory().(xreceiver.Factory)
	config := factory.CreateDefaultConfig()
	protocols := object{"protocols": object{"http": object{"endpoint": os.Args[1]}}}
	check(confmap.NewFromStringMap(protocols).Unmarshal(config))

	next, err := xconsumer.NewProfiles(show)
	check(err)
	settings := receivertest.NewNopSettings(factory.Type())
	receiver, err := factory.CreateProfiles(context.Background(), settings, config, next)
	check(err)
	check(receiver.Start(context.Background(), componenttest.NewNopHost()))
	select {}
}
