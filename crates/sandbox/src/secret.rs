//! The passwords and tokens of the throwaway servers.

pub fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
