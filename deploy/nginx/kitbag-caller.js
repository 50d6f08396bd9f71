// The key on which nginx picks a replica. A JWT changes at each refresh, so its subject stands
// for it. The JWT is not verified here: the replica does that.
function caller(request) {
    const token = (request.headersIn.Authorization || '').trim().split(' ').pop();
    try {
        return String(JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString()).sub);
    } catch (notAJWT) {
        return token;
    }
}

export default { caller };
