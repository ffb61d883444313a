// Chains of elementwise steps that follow no plain dense layer. A thread takes four rows of four points.

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y < job.pieces {
        let piece = pieces[job.first_piece + id.y];
        chain(piece.first_step, piece.end_step, piece.first, id.x);
    }
}
