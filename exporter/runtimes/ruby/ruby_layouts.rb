#!/usr/bin/ruby
# ruby_layouts.rb RUBY... >ruby_layouts.h
# Prints where each of these interpreters keeps what bpf/runtimes/ruby.h reads. Ruby installs no
# headers for its own structures, so each interpreter looks for known values in its own memory.
# They must have their symbols.
require "objspace"

MEMORY = File.open("/proc/self/mem", "rb")
TYPE_MASK = 0x1f
T_STRING = 5

def read(address, format, size)
  MEMORY.pread(size, address).unpack1(format)
rescue SystemCallError, RangeError, EOFError
  0
end

def word(address) = read(address, "Q", 8)
def int(address) = read(address, "L", 4)
def address_of(object) = ObjectSpace.dump(object)[/"address":"(\w+)"/, 1].hex

def find(what, limit, step = 8, &)
  (0...limit).step(step).find(&) or abort "#{RUBY_DESCRIPTION}: cannot find #{what}"
end

def find_pair(what, limit, inner_limit)
  offsets = (0...limit).step(8).to_a.product((0...inner_limit).step(8).to_a)
  offsets.find { |outer, inner| yield outer, inner } or abort "cannot find #{what}"
end

def symbol(name)
  start, path = File.read("/proc/self/maps").match(%r{^(\h+)-.* (/.*/libruby.*)$}).captures
  start.hex + IO.popen(["nm", path], &:read)[/^(\h+) . #{name}$/, 1].hex
end

# Every version has the pointer to a string's bytes at 24, or else the bytes at 16 or 24.
def string?(address, text)
  word(address) & TYPE_MASK == T_STRING &&
    [address + 16, address + 24, word(address + 24)].any? { read(_1, "a*", text.size) == text }
end

class Specimen
  FIRST_LINE = __LINE__ + 1
  def known_method(context)
    word(context + 16)
    yield
  end
end

def measure_threads(layout)
  object = address_of(Thread.current)
  data, = find_pair("the thread", 40, 24) { |a, b| b == 16 && word(word(object + a) + b) == object }
  thread = word(object + data)
  layout[:thread_context], layout[:context_thread] = find_pair("its context", 64, 96) do |a, b|
    context = word(thread + a)
    used_bytes = word(context) + 8 * word(context + 8) - word(context + 16)
    word(context + b) == thread && used_bytes.between?(1, 4096)
  end
  vm = word(symbol("ruby_current_vm_ptr"))
  layout[:vm_main_thread] = find("the main thread", 64) { word(vm + _1) == thread }
  word(thread + layout[:thread_context])
end

def frame_at(depth, context) = depth.zero? ? word(context + 16) : frame_at(depth - 1, context) + 0

def measure_code(layout, frame)
  iseq = word(frame + 16)
  layout[:iseq_body], layout[:body_label] = find_pair("the label", 24, 160) do |a, b|
    # The first of the two is the label without "block in".
    [b - 8, b].all? { string?(word(word(iseq + a) + _1), "known_method") }
  end
  body = word(iseq + layout[:iseq_body])
  path = word(body + layout[:body_label] - 16)
  abort "no path" unless [path, word(path + 16)].any? { string?(_1, __FILE__) }
  abort "no code" unless (1..8 * int(body + 4)).cover?(word(frame) - word(body + 8))
  first_line = Specimen::FIRST_LINE
  encodings = [first_line, 2 * first_line + 1]
  layout[:first_line_shift] = encodings.index(int(body + layout[:body_label] + 8))
  layout[:body_lines] = find("the lines", 200) do |at|
    lines = Array.new([int(body + at + 16), 99].min) { int(word(body + at) + 12 * _1) }
    lines.uniq == (first_line + 1..first_line + 3).to_a && word(word(body + at + 24)) & 0x7f == 1
  end
end

def measure_names(layout, frame)
  entry = word(word(frame + 32) - 16)
  abort "no owner" unless word(entry + 32) == address_of(Specimen)
  id = word(entry + 24)
  layout[:method_id] = find("the name's id", 64) { word(word(entry + 16) + _1) == id }

  ids = word(symbol("ruby_global_symbols") + 16)
  chunk = word((word(ids).anybits?(1 << 13) ? ids + 16 : word(ids + 32)) + 8 * ((id >> 4) / 512))
  abort "no name" unless string?(word(word(chunk + 32) + 16 * ((id >> 4) % 512)), "known_method")
end

# Before 3.3 a class keeps these in a hidden instance variable, which ruby_names.h describes.
def measure_classes(layout)
  klass = address_of(Specimen)
  singleton = address_of(Specimen.singleton_class)
  flags = word(singleton) & ~word(klass)
  layout[:singleton_bit] = find("the flag of singletons", 14, 1) { _1 >= 12 && flags[_1] == 1 }
  if RUBY_VERSION >= "3.3"
    layout[:class_name] = find("a class's name", 160) { string?(word(klass + _1), "Specimen") }
    layout[:class_attached] = find("a singleton's class", 160) { word(singleton + _1) == klass }
  elsif RUBY_VERSION >= "3.2"
    layout[:class_variables] = find("a class's variables", 160) do |at|
      word(word(singleton + at)) == klass && string?(word(word(klass + at)), "Specimen")
    end
  else
    layout[:class_variables] = find("a class's variables", 64) do |at|
      word(word(word(word(singleton + 24) + at) + 48) + 16) == klass
    end
  end
end

def measure
  major, minor = RUBY_VERSION.split(".").map(&:to_i)
  layout = { version: 10 * major + minor }
  context = measure_threads(layout)
  layout[:frame_bytes] = frame_at(1, context) - frame_at(2, context)
  specimen = Specimen.new
  specimen.known_method(context) do
    top = word(context + 16)
    frame = top + find("the method's frame", 1024, layout[:frame_bytes]) do |at|
      word(top + at + 24) == address_of(specimen) && word(word(top + at + 32)) >> 16 == 0x1111
    end
    measure_code(layout, frame)
    measure_names(layout, frame)
  end
  measure_classes(layout)
  puts "\t{", layout.map { |name, value| "\t\t.#{name} = #{Integer(value)}," }, "\t},"
end

if ARGV.empty?
  measure
else
  table = ARGV.map { |ruby| IO.popen([ruby, __FILE__], &:read).tap { exit 1 unless $?.success? } }
  puts <<~END
    /* Written by ruby_layouts.rb, from interpreters that ran on x86-64. */
    #pragma once

    #include "bpf/runtimes/ruby.h"

    static const struct ruby_layout ruby_layouts[] = {
    #{table.join}};
  END
end
