# Scenes for test_ruby.py. The argument names one.
$stdout.sync = true

def spin(rounds = 20_000)
  sum = 0
  sum = (sum + rounds * 7) % 1001 while (rounds -= 1) > 0
  sum
end

module Shop
  class Sorter
    def self.run = new.sort

    def sort
      [3, 1, 2].sort_by { |item| key(item) }
    end

    def key(item)
      "x" =~ /x/ # puts special variables where the method was
      spin + item # the calling line
    end
  end
end

def chain
  puts "ready"
  Shop::Sorter.run while true
end

def tiny(item) = item + 1

def calls
  items = (1..100).to_a
  puts "ready"
  items.each_index { |item| tiny(item) } while true
end

def größe_λ = spin
def produce(queue) = loop { queue << spin }
def consume = Enumerator.new { produce(_1) }.then { |items| loop { items.next } }
def descend(depth) = depth.zero? ? spin(200_000) : descend(depth - 1)

def rescuer
  raise "trouble"
rescue RuntimeError
  spin
end

def threads
  Thread.new { loop { größe_λ } }
  Thread.new { consume }
  Thread.new { loop { descend(600) } }
  Thread.new { loop { rescuer } }
  puts "ready"
  sleep
end

def in_child = loop { spin }

def forks
  child = fork { in_child }
  puts "ready"
  Process.wait(child)
end

def call_a(code) = code.call
def call_b(code) = code.call

# Code is freed, moved, and replaced by other code at the same address.
def reuse
  puts "ready"
  1.step do |round|
    eval "def made_for_a = spin; call_a(method(:made_for_a)); undef made_for_a"
    eval "def made_for_b = spin; call_b(method(:made_for_b)); undef made_for_b"
    GC.start(full_mark: false)
    GC.compact if round % 100 == 0
  end
end

# Line N of this long method calls at_N, so each stack tells which line it must have.
def lines
  numbers = 2..300
  numbers.each { eval "def at_#{_1}(*) = spin(2000)", binding, "at.rb" }
  calls = numbers.map { |number| "at_#{number}(#{(['self'] * (number % 4)).join(',')})\n" }
  eval "def long\n#{calls.join}end", binding, "long.rb", 1
  puts "ready"
  long while true
end

def read_reply(pipe) = pipe.read(1)
def nap = sleep(0.005)

def waits
  reader, writer = IO.pipe
  Thread.new { loop { read_reply(reader) } }
  Thread.new { loop { writer.write(nap) } }
  puts "ready"
  sleep
end

# A real program, which we did not write: RDoc parses a part of the standard library.
def rdoc
  require "rdoc"
  require "optparse"
  path = $LOADED_FEATURES.grep(%r{/optparse\.rb$}).first
  comments = File.read(path).lines.grep(/^\s*#/).map { _1.sub(/^\s*# ?/, "") }.join
  puts "ready"
  loop { RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(comments) }
end

send(ARGV[0])
