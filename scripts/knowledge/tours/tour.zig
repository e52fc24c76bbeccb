// Uses the parts of Zig's library that most programs do, in words that every release from 0.11 on accepts.
const std = @import("std");

pub fn main() !void {
    var arena = std.heap.ArenaAllocator.init(std.heap.page_allocator);
    defer arena.deinit();
    const allocator = arena.allocator();
    var counts = std.StringHashMap(u64).init(allocator);
    var seen = std.AutoHashMap(u64, u32).init(allocator);
    const text = try std.fmt.allocPrint(allocator, "{d}", .{@intFromPtr(&arena)});
    try counts.put(try allocator.dupe(u8, text), try std.fmt.parseInt(u64, text, 10));
    try seen.put(counts.get(text).?, 1);
    const ratio = try std.fmt.parseFloat(f64, text);
    var digest: [32]u8 = undefined;
    std.crypto.hash.sha2.Sha256.hash(text, &digest, .{});
    std.mem.sort(u8, &digest, {}, std.sort.asc(u8));
    const parsed = try std.json.parseFromSlice(std.json.Value, allocator, text, .{});
    const wide = try std.unicode.utf8CountCodepoints(text);
    std.debug.print("{s} {d} {e} {x} {any} {d}\n", .{ @tagName(parsed.value), ratio, ratio, wide, digest, seen.count() });
}
